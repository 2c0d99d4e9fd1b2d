"""Extracts excerpts of a video as `Frames` for the SDK."""

from collections.abc import Mapping
from pathlib import Path

import av
import cv2

from gaitway import Frames
from gaitway_models.boxes import Box


def extract_excerpts[Key](
    video: Path, parts: Mapping[Key, tuple[range, Box | None]]
) -> dict[Key, Frames]:
    """Return the frame range of each of `parts` as JPEG images, cropped to its box if any."""
    images: dict[Key, list[bytes]] = {key: [] for key in parts}
    with av.open(video) as container:
        fps = float(container.streams.video[0].average_rate)
        for index, frame in enumerate(container.decode(video=0)):
            for key, (indices, box) in parts.items():
                if index in indices:
                    crop = box or Box(0, 0, frame.width, frame.height)
                    left, top, width, height = crop.round_coordinates()
                    image = frame.to_ndarray(format="bgr24")[top:, left:][:height, :width]
                    images[key].append(cv2.imencode(".jpg", image)[1].tobytes())
    return {key: Frames(encoded, fps) for key, encoded in images.items()}
