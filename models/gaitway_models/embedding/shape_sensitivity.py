"""Shape sensitivity: how far apart a gait network embeds two opposite changes of a body's shape.

The changes are about as large as the differences between people. A distortion that dominates the
embedding brings the two copies closer, and brings different people closer too.
"""

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.samples.sample import NETWORK_HEIGHT

SENSITIVITY_FRAME_COUNT = 15

type ControlPoints = tuple[float, ...]

# Each change has control points from head to foot: of the vertical and the horizontal shift in body
# heights, and of the logarithm of the width. Stored sensitivities depend on these values.
_SHAPE_CHANGES = (
    (
        (-0.014, -0.042, 0.052, 0.003, -0.026),
        (0.01, -0.028, -0.02),
        (-0.117, -0.039, 0.001, -0.041, 0.194),
    ),
    ((0.0,), (0.0,), (0.15,)),
)


def _build_map(change: tuple[ControlPoints, ...], sign: int) -> Floats:
    vertical_shifts, horizontal_shifts, log_widths = (
        cv2.resize(
            sign * np.array(points)[:, None], (1, NETWORK_HEIGHT), interpolation=cv2.INTER_CUBIC
        )
        for points in change
    )
    rows, columns = np.ogrid[:NETWORK_HEIGHT, :NETWORK_HEIGHT]
    center, taper = NETWORK_HEIGHT / 2, np.sin(np.pi * rows / (NETWORK_HEIGHT - 1)).clip(0) ** 0.5
    x = center + (columns - center) * np.exp(log_widths) + NETWORK_HEIGHT * horizontal_shifts
    y = rows + NETWORK_HEIGHT * taper * vertical_shifts
    return np.dstack(np.broadcast_arrays(x, y)).astype(np.float32)


_MAPS = [_build_map(change, sign) for change in _SHAPE_CHANGES for sign in (1, -1)]


def warp_body_shape(silhouettes: Pixels) -> Pixels:
    """Return [4, T, 64, 64]: two pairs of oppositely warped copies of `silhouettes`."""
    copies = [
        cv2.remap(frame, map_, None, cv2.INTER_LINEAR) for map_ in _MAPS for frame in silhouettes
    ]
    return np.reshape(copies, (len(_MAPS), *silhouettes.shape))
