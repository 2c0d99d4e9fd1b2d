"""The synthetic occlusions that an evaluation applies to its gallery and its probes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaitway_models.arrays import Pixels
from gaitway_models.errors import UserError
from gaitway_models.occlusion.synthetic import expand_occlusion_types, sample_occlusion
from gaitway_training.data import LabeledSequence

PAPER_OCCLUSION = "consistent"
PAPER_DRAW_COUNT = 10
_PRESETS = {
    "by-type": ("corner", "horizontal", "vertical"),
    "mismatched": ("corner/horizontal", "corner/vertical"),
    "unseen": ("moving", "jagged"),
}


@dataclass(frozen=True)
class OcclusionSetting:
    """The occlusion type or group for the gallery, and that for the probes."""

    gallery: str = PAPER_OCCLUSION
    probe: str = PAPER_OCCLUSION

    def __str__(self) -> str:
        return self.gallery if self.gallery == self.probe else f"{self.gallery}/{self.probe}"

    def occlude_silhouettes(
        self, silhouettes: Pixels, sequence: LabeledSequence, is_probe: bool, draw: int
    ) -> Pixels:
        """Return the occluded [T, H, W] frames, not realigned.

        The seed depends only on `draw`, `is_probe` and the name of `sequence`.
        """
        rng = np.random.default_rng([draw, is_probe, zlib.crc32(ascii(sequence.name).encode())])
        return sample_occlusion(rng, [self.probe if is_probe else self.gallery]).occlude_frames(
            silhouettes
        )


def parse_occlusion_settings(values: Sequence[str]) -> list[OcclusionSetting]:
    """Parse `--occlusion` values: presets, types, groups, or GALLERY/PROBE pairs."""
    settings = []
    for name in (name for value in values for name in _PRESETS.get(value, (value,))):
        gallery, _, probe = name.partition("/")
        settings.append(OcclusionSetting(gallery, probe or gallery))
        try:
            expand_occlusion_types([gallery, probe or gallery])
        except ValueError as error:
            raise UserError(f"--occlusion has an {error}; or {', '.join(_PRESETS)}.") from error
    return settings
