"""The classes of the occlusion detector."""

from dataclasses import dataclass
from enum import StrEnum


class OcclusionKind(StrEnum):
    """The paper's nine classes, in the order of the detector's outputs."""

    NONE = "none"
    TOP_RIGHT = "top_right"
    TOP_LEFT = "top_left"
    BOTTOM_LEFT = "bottom_left"
    BOTTOM_RIGHT = "bottom_right"
    BOTTOM = "bottom"
    TOP = "top"
    LEFT = "left"
    RIGHT = "right"


@dataclass(frozen=True)
class Occlusion:
    """A sample's occlusion class, and the occluded fraction of the body, from 0 to 1."""

    kind: OcclusionKind = OcclusionKind.NONE
    hidden: float = 0.0
