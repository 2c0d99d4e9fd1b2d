"""Images of a track's sample, as data URLs. In strips, time runs from left to right."""

from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from gaitway_models.arrays import Pixels
from gaitway_models.embedding.knee_strip import extract_knee_strip
from gaitway_models.samples.alignment import crop_central_columns
from gaitway_server.inspection.inspector import InspectedTrack

_MAX_SPRITE_FRAMES = 75
_VISIBLE_RGB, _OCCLUDED_RGB = np.array([222, 235, 230]), np.array([194, 65, 12])


@dataclass(frozen=True)
class TrackImages:
    """`silhouettes` and `color` are sprite sheets of `frame_count` frames in one row."""

    frame_count: int
    silhouettes: str
    color: str | None
    knees: str
    occlusion: str
    mean: str


def render_track_images(track: InspectedTrack) -> TrackImages:
    """Render the silhouettes and the knee strip as the networks receive them, after realignment."""
    realigned = track.placement.realign_sample(track.sample)
    silhouettes = crop_central_columns(realigned.silhouettes)
    visibility = track.occlusion.visibility.T[..., None]
    return TrackImages(
        frame_count=min(len(realigned), _MAX_SPRITE_FRAMES),
        silhouettes=_encode_sprite_sheet(silhouettes),
        color=None if realigned.color is None else _encode_sprite_sheet(realigned.color),
        knees=_encode_image(extract_knee_strip(realigned).transpose(1, 0, 2)),
        occlusion=_encode_image(
            (visibility * _VISIBLE_RGB + (1 - visibility) * _OCCLUDED_RGB).astype(np.uint8)
        ),
        mean=_encode_image(silhouettes.mean(axis=0).astype(np.uint8)),
    )


def encode_data_url(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URL with the MIME type `media_type`."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def _encode_sprite_sheet(frames: Pixels) -> str:
    return _encode_image(np.concatenate(frames[:_MAX_SPRITE_FRAMES], axis=1), "jpeg")


def _encode_image(pixels: Pixels, file_format: str = "png") -> str:
    file = BytesIO()
    Image.fromarray(pixels).save(file, file_format)
    return encode_data_url(file.getvalue(), f"image/{file_format}")
