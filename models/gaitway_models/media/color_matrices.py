"""Selection of a decoded frame's color matrix, and conversion for those that libswscale lacks.

Matrices are numbered as in ITU-T H.273, which FFmpeg's AVColorSpace follows.
"""

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorPrimaries

from gaitway_models.arrays import Floats
from gaitway_models.media.pixel_formats import convert_image

_BT709, _BT601, _YCGCO, _BT2020_NCL, _BT2020_CL = 1, 6, 8, 9, 10
_CHROMA_DERIVED_NCL, _CHROMA_DERIVED_CL = 12, 13
_LIBSWSCALE_MATRICES = (_BT709, 4, 5, _BT601, 7, _BT2020_NCL)  # see sws_test_colorspace
# SMPTE 2085, ICtCp, IPT-C2, YCgCo-Re and YCgCo-Ro. Gray is safer than wrong colors.
_LUMA_ONLY_MATRICES = (11, 14, 15, 16, 17)
_YCGCO_TO_RGB = np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]], np.float32)
_MIN_HD_WIDTH, _MAX_SD_HEIGHT = 1280, 576


def resolve_color_matrix(frame: VideoFrame) -> VideoFrame:
    """Return `frame` tagged with a matrix that libswscale supports, or converted to RGB or gray.

    An untagged frame is BT.709 at HD sizes and BT.601 below, as in players. libswscale would
    use BT.601 at every size.
    """
    matrix = frame.colorspace
    if matrix in _LIBSWSCALE_MATRICES:
        return frame
    # Converted frames keep their tag, since several copies of a Frame may load the same one.
    is_yuv = not (frame.format.is_rgb or frame.format.has_palette)
    if is_yuv and matrix in _LUMA_ONLY_MATRICES:
        luma = convert_image(frame, frame.width, frame.height, "gray")
        return VideoFrame.from_ndarray(luma, "gray")
    if is_yuv and matrix in (_YCGCO, _BT2020_CL, _CHROMA_DERIVED_CL):
        planes = convert_image(frame, frame.width, frame.height, "yuv444p")
        ycc = (np.dstack(tuple(planes)) - np.array([0, 128, 128], np.float32)) / 255
        rgb = cv2.transform(ycc, _YCGCO_TO_RGB) if matrix == _YCGCO else _convert_bt2020_cl(ycc)
        return VideoFrame.from_ndarray(np.rint(255 * rgb.clip(0, 1)).astype(np.uint8))
    if matrix == _CHROMA_DERIVED_NCL and frame.color_primaries == ColorPrimaries.BT2020:
        frame.colorspace = _BT2020_NCL
    else:
        is_hd = frame.width >= _MIN_HD_WIDTH or frame.height > _MAX_SD_HEIGHT
        frame.colorspace = _BT709 if is_hd else _BT601
    return frame


def _convert_bt2020_cl(ycc: Floats) -> Floats:
    """Invert the constant luminance equations of ITU-R BT.2020, table 4, on [H, W, 3]."""
    luma, cb, cr = np.moveaxis(ycc, -1, 0)
    blue = luma + cb * np.where(cb <= 0, np.float32(1.9404), np.float32(1.5816))
    red = luma + cr * np.where(cr <= 0, np.float32(1.7184), np.float32(0.9936))
    green = (_undo_gamma(luma) - 0.2627 * _undo_gamma(red) - 0.0593 * _undo_gamma(blue)) / 0.678
    green = np.where(green < 0.018, 4.5 * green, 1.099 * green.clip(0) ** 0.45 - 0.099)
    return np.dstack([red, green, blue])


def _undo_gamma(value: Floats) -> Floats:
    return np.where(value < 0.081, value / 4.5, ((value.clip(0) + 0.099) / 1.099) ** (1 / 0.45))
