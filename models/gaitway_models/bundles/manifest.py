"""A bundle's manifest: its networks' inputs and outputs, and their calibration.

Field names are stored, and the bundle id hashes them: do not rename them.
"""

import hashlib
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"

DistanceMetric = Literal["euclidean", "cosine"]


class FrozenModel(BaseModel):
    """An immutable model that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class OnnxFile(FrozenModel):
    """A network's file, in the manifest's directory."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    sha256: str


class KneeInput(FrozenModel):
    """The knee strip's parameters: the frames per interval, and whether it is in color."""

    interval: int = Field(default=24, ge=8)
    colour: bool = False


class BranchInput(FrozenModel):
    """The parts of a sample that a branch takes as input.

    Attributes:
        frames: The number of evenly spaced frames. None selects all.
        occlusion_frames: The number of those that are selected for the occlusion detector. None
            selects all, and 0 means that the branch takes no occlusion feature.
        occlusion_step: The detector's stride over the selected frames, offset by half a stride.
        knees: The knee strip input, if any.
    """

    frames: int | None = Field(default=None, ge=1)
    occlusion_frames: int | None = Field(default=0, ge=0)
    occlusion_step: int = Field(default=1, ge=1)
    knees: KneeInput | None = None


class Branch(FrozenModel):
    """A network that outputs one embedding for each body part.

    Attributes:
        parts: The top and bottom of each part, as fractions of the body height.
        distance: "euclidean" is the mean of the part distances; "cosine" is one minus the cosine
            similarity of the concatenated parts. Both weight a part by its visibility.
    """

    file: OnnxFile
    input: BranchInput
    parts: list[tuple[float, float]]
    channels: int
    distance: DistanceMetric


class NonMatedDistribution(FrozenModel):
    """The lower tail of the non-mated distances, as a normal distribution for each overlap.

    Attributes:
        overlaps: Increasing fractions of the body that are visible in both templates.
        locations: The mean at each overlap.
        spreads: The standard deviation at each overlap.
        people: The number of subjects that it was fitted on.
        walks: The number of their sequences. Its reciprocal is the lowest supported error rate.
    """

    overlaps: list[float]
    locations: list[float]
    spreads: list[float]
    people: int
    walks: int


class Normalization(FrozenModel):
    """Parameters of score normalization. A scale is relative to the calibration's distances.

    Attributes:
        sensitivity_ratio: The non-mated mean distance for each unit of shape sensitivity.
        visibility_exponent: The sample's scale is proportional to this power of the fraction of
            the body that either template shows.
        unmeasured_scale: The scale of two templates that record no shape sensitivity.
        neighbor_count: The number of nearest other subjects that the cohort's scale comes from.
        heavy_tail_scale: Below this scale, the non-mated tail is heavier than normal.
        cohort_tail_exponent: There the cohort's scale is multiplied by this power of their ratio.
        sample_tail_exponent: The same for the sample's scale.
        max_view_gain: A probe that is farther from the cohort than the reference is has other
            conditions, and a lighter tail. The ratio multiplies the cohort's scale, up to this.
        max_scale: The upper bound of the cohort's scale.
        sample_weight: The weight of the sample's scale, in subjects, against a higher cohort's.
        cohort_mismatch_range: The cohort's weight falls to 0 over this range of the reference's
            cohort scale, times the ratio of the cohort's sample scale to the pair's.
        uniform_score_range: The appearance scores of the second subject over which a uniform is
            recognized.
        uniform_loss: The fraction by which a uniform lowers the scale.
    """

    sensitivity_ratio: PositiveFloat = 0.84
    visibility_exponent: NonNegativeFloat = 1.6
    unmeasured_scale: PositiveFloat = 0.5
    neighbor_count: PositiveInt = 2
    heavy_tail_scale: PositiveFloat = 0.75
    cohort_tail_exponent: NonNegativeFloat = 0.4
    sample_tail_exponent: NonNegativeFloat = 0.52
    max_view_gain: float = Field(default=1.1, ge=1)
    max_scale: PositiveFloat = 1.25
    sample_weight: NonNegativeFloat = 1.9
    cohort_mismatch_range: tuple[float, float] = (1.05, 1.6)
    uniform_score_range: tuple[float, float] = (2.8, 3.8)
    uniform_loss: float = Field(default=0.2, ge=0, lt=1)


class Fusion(FrozenModel):
    """Parameters of score fusion, all in z-score units.

    Attributes:
        rgb_score_range: The appearance scores that earn none of the bonus, and all of it.
        max_runner_up_score: The second subject's appearance score is subtracted from the first's
            as far as it exceeds this.
        rgb_bonus: The most that appearance adds.
        min_support_score: The support from gait that a match with the bonus needs.
        template_count_penalty: The best of k non-mated templates gains this times ln(k).
        combined_penalty_fraction: Their combination gains this fraction of that.
    """

    rgb_score_range: tuple[float, float] = (2.4, 3.2)
    max_runner_up_score: float = 2.0
    rgb_bonus: NonNegativeFloat = 1.9
    min_support_score: float = 1.0
    template_count_penalty: float = 0.25
    combined_penalty_fraction: float = 0.5


class Calibration(FrozenModel):
    """The parameters that convert distances to scores with a known false match rate."""

    data: str
    gait: NonMatedDistribution
    rgb: NonMatedDistribution | None = None
    normalization: Normalization = Normalization()
    fusion: Fusion = Fusion()


class TrainingSubject(FrozenModel):
    """A subject that the networks trained on, known by hashes of some of its sequences."""

    fingerprints: list[str]


class Manifest(FrozenModel):
    """The contents of `manifest.json`."""

    format_version: Literal[1] = 1
    name: str
    description: str
    training_data: str
    terms: str
    gait: Branch
    rgb: Branch | None = None
    occlusion_detector: OnnxFile | None = None
    locator: OnnxFile | None = None
    calibration: Calibration | None = None
    training_subjects: list[TrainingSubject] = []

    @model_validator(mode="after")
    def _check_occlusion_detector(self) -> Self:
        if self.gait.input.occlusion_frames != 0 and self.occlusion_detector is None:
            raise ValueError("gait.input.occlusion_frames requires an occlusion_detector")
        return self

    def get_network_files(self) -> dict[str, OnnxFile]:
        """Return the bundle's ONNX files by network name."""
        files = {
            "gait": self.gait.file,
            "rgb": self.rgb.file if self.rgb else None,
            "occlusion_detector": self.occlusion_detector,
            "locator": self.locator,
        }
        return {name: file for name, file in files.items() if file}

    def compute_bundle_id(self) -> str:
        """Return a digest of the fields that affect templates.

        Defaults are excluded, so that a field added later does not change an older bundle's id.
        """
        content = self.model_dump_json(
            include={"gait", "rgb", "occlusion_detector", "locator"}, exclude_defaults=True
        )
        return hashlib.sha256(content.encode()).hexdigest()[:16]
