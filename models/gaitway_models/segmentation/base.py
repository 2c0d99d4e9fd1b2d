"""The interface that tracking requires of a person segmenter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from gaitway_models.arrays import Pixels
from gaitway_models.boxes import Box
from gaitway_models.media import Frame
from gaitway_models.segmentation.appearance import Appearance


@dataclass(frozen=True)
class Observation:
    """One person segmented in one frame. Boxes are in frame pixels.

    Attributes:
        box: The bounding box of the mask.
        full_body_box: The amodal box, occluded legs included, centered on the torso.
        crop_box: The region that `crop`, RGB [H, W, 3], and `mask` [H, W] cover.
        knee_row: The knees' row in `mask`; None if they are occluded or not estimated.
        fill_ratio: The mask's area over the squared height of `full_body_box`.
        has_visible_hips: False if little more than the head and shoulders are visible.
        is_truncated: Whether the top or bottom edge of the frame cuts through the body.
        is_confident: Whether the mask's boundary is certain enough for a sample.
        head_confidence: The segmenter's score for a head at the top of the crop.
    """

    seconds: float
    box: Box
    full_body_box: Box
    crop_box: Box
    crop: Pixels
    mask: Pixels
    knee_row: float | None
    fill_ratio: float
    has_visible_hips: bool
    is_truncated: bool
    is_confident: bool
    head_confidence: float
    appearance: Appearance


type PendingSegmentation = Callable[[], Observation | None]  # blocks until the result is ready


class PersonSegmenter(Protocol):
    """Must be safe to call from several threads.

    Attributes:
        segmenter_id: Identifies the weights; it is stored with each sample.
    """

    segmenter_id: str

    def submit_segmentations(
        self, requests: Sequence[tuple[Frame, Box]]
    ) -> list[PendingSegmentation]:
        """Start segmenting the person near each full-body box; None results if there is none."""

    def measure_upright_margin(self, observation: Observation) -> float:
        """Return log-odds that the person is upright rather than upside down."""


def segment_person(segmenter: PersonSegmenter, frame: Frame, box: Box) -> Observation | None:
    """Segment the person near the full-body `box`, and wait for the result."""
    (get_result,) = segmenter.submit_segmentations([(frame, box)])
    return get_result()
