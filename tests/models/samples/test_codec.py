from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from gaitway_models.occlusion.geometry import OcclusionGeometry
from gaitway_models.samples.codec import SampleFormatError, decode_sample, encode_sample
from gaitway_models.samples.sample import Sample
from testing.clips import render_walk_sample


def test_codec_round_trip_is_lossless_except_for_color():
    sample = render_walk_sample(color=True, seconds=0.6)

    decoded = decode_sample(encode_sample(sample))

    assert np.array_equal(decoded.silhouettes, sample.silhouettes)
    assert np.array_equal(decoded.knees, sample.knees)
    assert np.abs(decoded.color.astype(int) - sample.color).mean() < 1.5


def test_codec_silhouettes_only_round_trips():
    decoded = decode_sample(encode_sample(Sample(render_walk_sample().get_network_silhouettes())))

    assert (decoded.silhouettes.shape, decoded.color, decoded.knees) == ((50, 64, 64), None, None)


@pytest.mark.parametrize(
    "corrupt_data",
    [lambda data: b"", lambda data: data[:-40], lambda data: data[:900] + bytes(9) + data[909:]],
)
def test_decode_sample_corrupt_data_raises(corrupt_data):
    with pytest.raises(SampleFormatError, match="damaged"):
        decode_sample(corrupt_data(encode_sample(render_walk_sample())))


def test_decode_sample_newer_format_names_the_version():
    archive = BytesIO()
    np.savez(archive, version=2)

    with pytest.raises(SampleFormatError, match="format 2"):
        decode_sample(archive.getvalue())


@pytest.mark.parametrize("segmenter_id", [None, "segmenter-1"])
def test_segmenter_id_after_select_restore_and_encoding_is_unchanged(segmenter_id):
    sample = replace(render_walk_sample(), segmenter_id=segmenter_id).select_frames(np.arange(5))

    decoded = decode_sample(
        encode_sample(OcclusionGeometry.create_unoccluded(5).realign_sample(sample))
    )

    assert decoded.segmenter_id == segmenter_id
