"""The recipe: the configuration of a training run. docs/training.md lists its keys."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from gaitway_models.bundles.manifest import FrozenModel
from gaitway_models.errors import UserError
from gaitway_models.occlusion.synthetic import PAPER_AMOUNTS, expand_occlusion_types
from gaitway_training.networks.settings import BranchNetwork, DetectorNetwork, LocatorNetwork

StageName = Literal["detector", "locator", "gait", "rgb"]
STAGES: tuple[StageName, ...] = ("detector", "locator", "gait", "rgb")
UnitInterval = Annotated[float, Field(ge=0, le=1)]
_GAIT_ONLY_KEYS = {
    "sampling": ("shared_views", "new_builds", "synthetic_subjects"),
    "augmentation": (
        "slow_camera",
        "viewpoint",
        "clothing",
        "gesture",
        "holes",
        "site_defect",
        "speed_deviation",
    ),
}


class BatchShape(NamedTuple):
    people: int
    clips: int


def parse_batch(text: Any) -> Any:
    """Parse "8x4" as 8 subjects with 4 clips each."""
    if not isinstance(text, str):
        return text
    counts = text.lower().split("x")
    if len(counts) != 2 or not all(count.isdecimal() and int(count) >= 2 for count in counts):
        raise ValueError(f"{text!r} is not subjects x clips, each 2 or more, as in 8x4")
    return BatchShape(*map(int, counts))


class Schedule(FrozenModel):
    """The optimizer and the learning rate schedule.

    Attributes:
        rate: The peak learning rate of every optimizer but Muon.
        milestones: Steps at which the learning rate is divided by 10.
        decay: Without `milestones`, the final fraction of the steps over which it decays linearly.
        muon_relative: Scale each kernel's Muon step by its initial RMS singular value, which
            suits pretrained kernels, whose magnitudes differ.
    """

    steps: PositiveInt
    optimiser: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    rate: PositiveFloat = 0.003
    muon_rate: PositiveFloat = 0.02
    muon_heads: bool = False
    muon_relative: bool = False
    weight_decay: float = Field(default=0, ge=0)
    warmup: int = Field(default=0, ge=0)
    milestones: list[PositiveInt] = Field(default_factory=list)
    decay: UnitInterval = 1


class Sampling(FrozenModel):
    """The composition of a batch.

    Attributes:
        skip: An ordered clip is sampled from a window of `frames + skip` frames.
        favour: Sampling weights of sequences, by the prefix of their condition.
        shared_views: The fraction of batches in which all subjects have the same views.
        new_builds: The fraction of recorded subjects that body-shape augmentation turns into new
            identities in a batch.
        synthetic_batches: The fraction of batches that contain synthetic subjects.
        synthetic_people: The fraction of synthetic subjects in such a batch.
        synthetic_subjects: The number of synthetic subjects that the gait stage renders in advance.
    """

    batch: Annotated[BatchShape, BeforeValidator(parse_batch)]
    frames: PositiveInt = 30
    ordered: bool = True
    skip: int = Field(default=0, ge=0)
    favour: dict[str, PositiveFloat] = Field(default_factory=dict)
    shared_views: UnitInterval = 0
    new_builds: UnitInterval = 0
    synthetic_batches: UnitInterval = 0
    synthetic_people: UnitInterval = 1
    synthetic_subjects: PositiveInt = 1000

    @property
    def needs_data(self) -> bool:
        return min(self.synthetic_batches, self.synthetic_people) < 1


class Augmentation(FrozenModel):
    """The probability of each transform per clip. docs/training.md describes them.

    Attributes:
        site_defect: The fraction of batches in which several subjects share one strong defect.
        speed_deviation: The standard deviation of the logarithm of a clip's playback speed.
    """

    occlude: UnitInterval = 0
    occlusions: Annotated[list[str], AfterValidator(expand_occlusion_types)] = Field(
        default=["consistent"], validate_default=True
    )
    amounts: tuple[UnitInterval, UnitInterval] = PAPER_AMOUNTS
    soften: UnitInterval = 0
    slow_camera: UnitInterval = 0
    relight: UnitInterval = 0
    color_jitter: UnitInterval = 0
    grayscale: UnitInterval = 0
    cutout: UnitInterval = 0
    affine: UnitInterval = 0
    mirror: UnitInterval = 0
    rotate: UnitInterval = 0
    perspective: UnitInterval = 0
    erase: UnitInterval = 0
    viewpoint: UnitInterval = 0
    clothing: UnitInterval = 0
    gesture: UnitInterval = 0
    holes: UnitInterval = 0
    site_defect: UnitInterval = 0
    speed_deviation: UnitInterval = 0


class Losses(FrozenModel):
    """Each loss's weight, and its settings.

    Attributes:
        center: The point about which the contrastive and threshold losses measure cosines.
            The batch's mean hides an offset that all its clips share; the origin does not.
        sharpness: The inverse temperature of the contrastive and threshold losses.
        joint_contrastive: The contrastive loss on the concatenated parts.
        margin_softmax: Cross-entropy of the parts' mean cosine to each class, with a margin.
    """

    triplet: float = Field(default=1, ge=0)
    margin: PositiveFloat = 0.2
    contrastive: float = Field(default=0, ge=0)
    joint_contrastive: float = Field(default=0, ge=0)
    threshold: float = Field(default=0, ge=0)
    sharpness: PositiveFloat = 12
    center: Literal["batch_mean", "origin"] = "batch_mean"
    cross_entropy: float = Field(default=0, ge=0)
    margin_softmax: float = Field(default=0, ge=0)
    logit_scale: PositiveFloat = 16
    smoothing: UnitInterval = 0.1


class Stage(FrozenModel):
    network: DetectorNetwork | LocatorNetwork | BranchNetwork
    sampling: Sampling
    schedule: Schedule
    augmentation: Augmentation = Augmentation()


class DetectorStage(Stage):
    network: DetectorNetwork = DetectorNetwork()


class LocatorStage(Stage):
    network: LocatorNetwork = LocatorNetwork()


class BranchStage(Stage):
    network: BranchNetwork
    losses: Losses = Losses()

    @model_validator(mode="after")
    def _validate_neck(self) -> Self:
        if self.losses.cross_entropy and self.network.neck == "none":
            raise ValueError("cross_entropy needs a network with a neck")
        if self.losses.margin_softmax and self.network.neck != "bnneck":
            raise ValueError("margin_softmax needs a network with neck: bnneck")
        return self


class Recipe(FrozenModel):
    """Stages train in the order of `STAGES`.

    Attributes:
        training_data: A note to append to the bundle's record of the data that the run read.
        held_out: The subjects reserved for validation and calibration: their ids, or a count taken
            from the end. It is ignored if it selects more than half of the training subjects.
    """

    description: str
    training_data: str | None = None
    terms: str = "Those of the training data."
    seed: int = Field(default=0, ge=0)
    held_out: list[str] | int = 0
    detector: DetectorStage | None = None
    locator: LocatorStage | None = None
    gait: BranchStage | None = None
    rgb: BranchStage | None = None

    @model_validator(mode="after")
    def _reject_gait_only_keys(self) -> Self:
        for name, stage in self.get_stages().items():
            values = stage.model_dump(exclude_defaults=True)
            for section, keys in _GAIT_ONLY_KEYS.items():
                if name != "gait" and (invalid_keys := values.get(section, {}).keys() & keys):
                    raise ValueError(
                        f"{name}.{section}.{min(invalid_keys)} applies to the gait stage only"
                    )
        return self

    def get_stages(self) -> dict[StageName, Stage]:
        """Return the stages that the recipe defines, in training order."""
        return {name: stage for name in STAGES if (stage := getattr(self, name))}

    def apply_overrides(self, steps: int | None, batch: str | None) -> Recipe:
        """Return a copy with `steps` and `batch`, unless None, set in every stage."""
        fields = self.model_dump()
        for name in self.get_stages():
            if steps is not None:
                fields[name]["schedule"]["steps"] = steps
            if batch is not None:
                fields[name]["sampling"]["batch"] = batch
        return _validate_recipe(fields, "An option")


def load_recipe(path: Path) -> Recipe:
    """Load a recipe from YAML, or from TOML if the suffix of `path` is .toml."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = tomllib.loads(text) if path.suffix.lower() == ".toml" else yaml.safe_load(text)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"The recipe {path} cannot be read: {error}") from error
    recipe = _validate_recipe(fields, f"The recipe {path}")
    if not recipe.get_stages():
        raise UserError(f"The recipe {path} has no stage. Add one of: {', '.join(STAGES)}.")
    return recipe


def _validate_recipe(fields: Any, source: str) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        messages = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UserError("\n  ".join([f"{source} is not valid:", *messages])) from error
