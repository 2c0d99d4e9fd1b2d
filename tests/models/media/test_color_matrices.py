"""Each color matrix and range decodes to the RGB that the standards' equations encoded."""

import io
from functools import partial

import av
import numpy as np
import pytest

from gaitway_models.limits import MediaLimits
from gaitway_models.media import decode_video

COLORS = np.array([(200, 40, 40), (40, 180, 60), (30, 60, 200), (230, 210, 50), (20, 20, 20)])
UNSPECIFIED, LIMITED_RANGE, FULL_RANGE = 2, 1, 2


def encode_ycbcr(kr, kb, rgb):
    luma = rgb @ (kr, 1 - kr - kb, kb)
    return luma, (rgb[:, 2] - luma) / (2 - 2 * kb), (rgb[:, 0] - luma) / (2 - 2 * kr)


def encode_ycgco(rgb):
    return rgb @ (0.25, 0.5, 0.25), rgb @ (-0.25, 0.5, -0.25), rgb @ (0.5, 0, -0.5)


def encode_bt2020_cl(rgb):
    linear = np.where(rgb < 0.081, rgb / 4.5, ((rgb + 0.099) / 1.099) ** (1 / 0.45))
    luminance = linear @ (0.2627, 0.678, 0.0593)
    luma = np.where(luminance < 0.018, 4.5 * luminance, 1.099 * luminance**0.45 - 0.099)
    blue, red = rgb[:, 2] - luma, rgb[:, 0] - luma
    return luma, blue / np.where(blue > 0, 1.5816, 1.9404), red / np.where(red > 0, 0.9936, 1.7184)


encode_bt601 = partial(encode_ycbcr, 0.299, 0.114)
encode_bt709 = partial(encode_ycbcr, 0.2126, 0.0722)


def decode_colors(encode, matrix, color_range, size=(160, 96)):
    """Write COLORS as vertical bars in lossless H.264, and return the decoded bars' colors."""
    width, height = size
    luma, cb, cr = encode(COLORS / 255)
    offset, luma_scale, chroma_scale = (
        (0, 255, 255) if color_range == FULL_RANGE else (16, 219, 224)
    )
    values = np.array(
        [offset + luma_scale * luma, 128 + chroma_scale * cb, 128 + chroma_scale * cr]
    )
    bars = np.rint(values).astype(np.uint8)[:, None, np.arange(width) * len(COLORS) // width]
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", rate=25, options={"qp": "0", "preset": "ultrafast"}
        )
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = width, height, "yuv444p"
        frame = av.VideoFrame.from_ndarray(bars.repeat(height, axis=1), "yuv444p")
        for target in (stream.cctx, frame):
            target.colorspace, target.color_range = matrix, color_range
        container.mux([*stream.encode(frame), *stream.encode()])
    (decoded,) = decode_video(file, MediaLimits())
    centers = (2 * np.arange(len(COLORS)) + 1) * width // (2 * len(COLORS))
    colors = decoded.to_rgb()[height // 2, centers].astype(int)
    assert abs(decoded.crop_rgb(centers[0], 8, 4, 4)[0, 0] - colors[0]).max() <= 2
    return colors


@pytest.mark.parametrize("color_range", [LIMITED_RANGE, FULL_RANGE])
@pytest.mark.parametrize(
    ("matrix", "encode"),
    [
        (1, encode_bt709),
        (6, encode_bt601),
        (7, partial(encode_ycbcr, 0.212, 0.087)),
        (8, encode_ycgco),
        (9, partial(encode_ycbcr, 0.2627, 0.0593)),
        (10, encode_bt2020_cl),
    ],
    ids=["BT.709", "BT.601", "SMPTE 240M", "YCgCo", "BT.2020 NCL", "BT.2020 CL"],
)
def test_decode_video_tagged_matrix_is_applied(matrix, encode, color_range):
    assert abs(decode_colors(encode, matrix, color_range) - COLORS).max() <= 4


@pytest.mark.parametrize(
    ("size", "matrix", "encode"),
    [
        ((720, 576), UNSPECIFIED, encode_bt601),
        ((1280, 720), UNSPECIFIED, encode_bt709),
        ((720, 1280), UNSPECIFIED, encode_bt709),
        ((1920, 1080), UNSPECIFIED, encode_bt709),
        ((1920, 1080), 6, encode_bt601),
    ],
)
def test_decode_video_size_selects_matrix_only_if_untagged(size, matrix, encode):
    assert abs(decode_colors(encode, matrix, LIMITED_RANGE, size) - COLORS).max() <= 3


def test_decode_video_unsupported_matrix_gives_gray():
    ictcp = 14

    colors = decode_colors(encode_bt709, ictcp, LIMITED_RANGE)

    assert abs(colors - 255 * encode_bt709(COLORS / 255)[0][:, None]).max() <= 2
