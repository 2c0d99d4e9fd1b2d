"""Encodes synthetic scenes as video files."""

from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from gaitway_models.synthetic.scene import Scene, render_frames

_ENCODER_OPTIONS = {"crf": "20", "preset": "veryfast"}
_BT601 = 6  # AVCOL_SPC_SMPTE170M


def write_video(scene: Scene, file: Path | BinaryIO) -> None:
    """Write the scene as H.264 in MP4."""
    rate = Fraction(scene.shot.fps).limit_denominator(1001)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate, options=_ENCODER_OPTIONS)
        codec = stream.codec_context
        codec.width, codec.height = scene.width, scene.height
        # 4:2:0 chroma subsampling requires even dimensions.
        codec.pix_fmt = "yuv444p" if scene.width % 2 or scene.height % 2 else "yuv420p"
        codec.colorspace = _BT601  # PyAV converts with it, and an untagged HD video means BT.709
        # A single thread makes the output independent of the core count.
        codec.thread_count = 1
        for image in render_frames(scene):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
