"""The position of a body's visible region within the full body, and realignment to it.

Alignment stretches a body with occluded legs to full height, and shifts one with an occluded side.
The locator, a regression network, estimates both distortions and the walking direction per frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.occlusion.kinds import Occlusion, OcclusionKind
from gaitway_models.samples.sample import Sample

BAND_COUNT = 32
# The locator's outputs for a frame. Cuts and shift are fractions of the full body height.
TOP_CUT, BOTTOM_CUT, SHIFT, MIRRORED_LOGIT = range(4)
BAND_LOGITS = slice(4, 4 + BAND_COUNT)
LOCATOR_OUTPUT_COUNT = 4 + BAND_COUNT

_MEDIAN_FRAMES = 15
_DIRECTION_FRAMES = 41
_MIN_CUT = 0.05  # smaller estimates are noise, and resampling a whole body only blurs it
_MIN_SHIFT = 0.5 / 64
_MIN_HEIGHT = 0.25
_MIN_OCCLUDED_FRACTION = 0.04
_MIN_CERTAIN_CUT = 0.1
_MIN_MIRROR_LOGIT = 0.5  # walks toward or away from the camera have no direction to mirror


@dataclass(frozen=True)
class OcclusionGeometry:
    """The position of each frame's content in the aligned frame of the full body.

    Attributes:
        top: [T], the fraction of the body height that is occluded above the frame.
        height: [T], the fraction of the body height that the frame spans.
        shift: [T], the offset of the frame's center from the body's, in body heights.
        mirrored: [T], true where the walking direction is opposite to that of the training data.
        visibility: [T, BAND_COUNT], the visible fraction of each horizontal band of the body.
    """

    top: Floats
    height: Floats
    shift: Floats
    mirrored: NDArray[np.bool_]
    visibility: Floats

    @classmethod
    def create_unoccluded(cls, frame_count: int) -> OcclusionGeometry:
        """Return the geometry of a fully visible, correctly aligned body."""
        (top, shift), mirrored = np.zeros((2, frame_count)), np.zeros(frame_count, bool)
        return cls(top, np.ones(frame_count), shift, mirrored, np.ones((frame_count, BAND_COUNT)))

    @classmethod
    def from_locator(cls, outputs: Floats) -> OcclusionGeometry:
        """Smooth the locator's outputs [T, LOCATOR_OUTPUT_COUNT] over time."""
        cuts = np.median(_get_windows(outputs[:, [TOP_CUT, BOTTOM_CUT]], _MEDIAN_FRAMES), axis=-1)
        direction = _get_windows(outputs[:, MIRRORED_LOGIT], _DIRECTION_FRAMES).mean(axis=-1)
        visibility = 0.5 + 0.5 * np.tanh(outputs[:, BAND_LOGITS] / 2)
        mirrored = direction > _MIN_MIRROR_LOGIT
        return cls.from_cuts(cuts[:, 0], cuts[:, 1], outputs[:, SHIFT], mirrored, visibility)

    @classmethod
    def from_cuts(
        cls,
        top: Floats,
        bottom: Floats,
        shift: Floats,
        mirrored: NDArray[np.bool_],
        visibility: Floats,
    ) -> OcclusionGeometry:
        """Build a geometry from estimated cuts and shifts, setting those within the noise to 0."""
        top, bottom = (np.where(cut > _MIN_CUT, cut, 0) for cut in (top, bottom))
        height = np.maximum(1 - top - bottom, _MIN_HEIGHT)
        shift = np.where(abs(shift) > _MIN_SHIFT, shift, 0)
        band_centers = (np.arange(BAND_COUNT) + 0.5) / BAND_COUNT
        spanned = (band_centers > top[:, None]) & (band_centers < (top + height)[:, None])
        return cls(top, height, shift, mirrored, visibility * spanned)

    @property
    def occluded_fraction(self) -> Floats:
        """[T], the occluded fraction of the body in each frame."""
        return np.asarray(1 - self.visibility.mean(axis=1))

    @property
    def is_unoccluded(self) -> bool:
        """Whether the occlusion is negligible and no frame needs realignment."""
        is_aligned = (self.height == 1).all() and not self.shift.any()
        return bool(is_aligned and self.occluded_fraction.mean() < _MIN_OCCLUDED_FRACTION)

    def summarize_occlusion(self, detected_kind: OcclusionKind) -> Occlusion:
        """Return `detected_kind`, unless the locator, which sees more frames, contradicts it."""
        fraction = round(float(self.occluded_fraction.mean()), 2)
        top_cut, bottom_cut = self.top.mean(), (1 - self.top - self.height).mean()
        if fraction < _MIN_OCCLUDED_FRACTION:
            return Occlusion(OcclusionKind.NONE, fraction)
        if detected_kind is OcclusionKind.NONE and max(top_cut, bottom_cut) > _MIN_CERTAIN_CUT:
            detected_kind = OcclusionKind.TOP if top_cut > bottom_cut else OcclusionKind.BOTTOM
        return Occlusion(detected_kind, fraction)

    def select_frames(self, indices: Integers) -> OcclusionGeometry:
        """Return the geometry of the frames at `indices`."""
        return OcclusionGeometry(*(getattr(self, field.name)[indices] for field in fields(self)))

    def compute_part_visibility(self, parts: Sequence[tuple[float, float]]) -> Floats:
        """Return [P] visible fractions of `parts`, given as (top, bottom) in body heights."""
        cumulative = np.concatenate([[0], self.visibility.mean(axis=0).cumsum() / BAND_COUNT])
        tops, bottoms = np.transpose(parts)
        edges = np.linspace(0, 1, BAND_COUNT + 1)
        visible_height = np.interp(bottoms, edges, cumulative) - np.interp(tops, edges, cumulative)
        return np.asarray(visible_height / (bottoms - tops), np.float32)

    def realign_sample(self, sample: Sample) -> Sample:
        """Return the sample realigned to the full body, and mirrored to the training direction."""
        return Sample(
            self._warp_frames(sample.silhouettes),
            None if sample.color is None else self._warp_frames(sample.color),
            None if sample.knees is None else self.top + sample.knees * self.height,
            sample.segmenter_id,
        )

    def _warp_frames(self, frames: Pixels) -> Pixels:
        rows, columns = frames.shape[1:3]
        realigned = frames.copy()
        for index in np.flatnonzero((self.height != 1) | (self.shift != 0)):
            scale = self.height[index]
            left = (1 - scale) * (columns - 1) / 2 + self.shift[index] * rows
            top = self.top[index] * rows - (1 - scale) / 2
            matrix = np.array([[scale, 0, left], [0, scale, top]])
            realigned[index] = cv2.warpAffine(frames[index], matrix, (columns, rows))
        realigned[self.mirrored] = mirror_frames(realigned[self.mirrored])
        return realigned


def mirror_frames(frames: Pixels) -> Pixels:
    """Flip aligned frames about their median column, which is the one right of the middle."""
    return np.roll(frames[:, :, ::-1], 1, axis=2)


def _get_windows(values: Floats, length: int) -> Floats:
    """Return [T, ..., length], a window centered on each frame and clamped to the clip."""
    length = min(length, len(values))
    starts = np.clip(np.arange(len(values)) - length // 2, 0, len(values) - length)
    return sliding_window_view(values, length, axis=0)[starts]
