"""The interface that tracking requires of a person detector."""

import math
from typing import Protocol

from gaitway_models.boxes import Box
from gaitway_models.media import Frame


class PersonDetector(Protocol):
    """Must be safe to call from several threads."""

    def detect_people(
        self,
        frame: Frame,
        region: Box | None = None,
        expected_height: float = math.inf,
        is_crowded: bool = False,
    ) -> list[Box]:
        """Return one box for each person in `region`, in frame pixels, by descending score.

        Args:
            region: None for the whole frame.
            expected_height: A hint of the people's height in frame pixels.
            is_crowded: A hint that people overlap.
        """
