"""Serialization of samples for storage.

Version 1 is a compressed NumPy archive without pickles. Its keys are "version", "silhouettes" and,
if the sample has them, "knees", "segmenter_id" and "colour": one JPEG per frame, concatenated, with
the end offsets in "colour_ends".
"""

import zlib
from io import BytesIO
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from gaitway_models.arrays import Pixels
from gaitway_models.errors import UserError
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_models.samples.sample import STORED_HEIGHT, Sample, resize_frames

_FORMAT_VERSION = 1
_JPEG_QUALITY = 92


class SampleFormatError(UserError):
    """Stored bytes are not a sample that this version can read."""


def encode_sample(sample: Sample) -> bytes:
    """Serialize a sample. Silhouettes and knees are lossless; color is JPEG-compressed."""
    arrays: dict[str, Any] = {"version": _FORMAT_VERSION, "silhouettes": sample.silhouettes}
    if sample.knees is not None:
        arrays["knees"] = sample.knees
    if sample.segmenter_id is not None:
        arrays["segmenter_id"] = sample.segmenter_id
    if sample.color is not None:
        jpegs = [_encode_jpeg(crop) for crop in sample.color]
        arrays["colour"] = np.frombuffer(b"".join(jpegs), np.uint8)
        arrays["colour_ends"] = np.cumsum([len(jpeg) for jpeg in jpegs], dtype=np.int64)
    archive = BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def decode_sample(data: bytes) -> Sample:
    """Read what `encode_sample` wrote, in this or any earlier version.

    Raises:
        SampleFormatError: `data` is corrupt, or of a newer format.
    """
    try:
        with np.lib.npyio.NpzFile(BytesIO(data)) as archive:
            if (version := int(archive["version"])) > _FORMAT_VERSION:
                raise SampleFormatError(
                    f"A stored sample has format {version}, and this Gaitway reads up to "
                    f"{_FORMAT_VERSION}. Install a newer Gaitway."
                )
            silhouettes = archive["silhouettes"]
            color = None
            if "colour" in archive:
                jpegs = np.split(archive["colour"], archive["colour_ends"][:-1])
                color = _mask_background(np.stack(list(map(_decode_jpeg, jpegs))), silhouettes)
            segmenter_id = str(archive["segmenter_id"]) if "segmenter_id" in archive else None
            return Sample(silhouettes, color, archive.get("knees"), segmenter_id)
    except (BadZipFile, EOFError, KeyError, OSError, ValueError, zlib.error) as error:
        raise SampleFormatError("A stored sample is damaged. Restore it from a backup.") from error


def _encode_jpeg(crop: Pixels) -> bytes:
    jpeg = BytesIO()
    Image.fromarray(crop).save(jpeg, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4")
    return jpeg.getvalue()


def _decode_jpeg(jpeg: Pixels) -> Pixels:
    return np.asarray(Image.open(BytesIO(jpeg.tobytes()), formats=["JPEG"]))


def _mask_background(color: Pixels, silhouettes: Pixels) -> Pixels:
    """Remove the ringing that JPEG leaves around the body."""
    masks = crop_central_columns(resize_frames(silhouettes, STORED_HEIGHT, STORED_HEIGHT))
    color *= (masks > 0)[..., None]
    return color
