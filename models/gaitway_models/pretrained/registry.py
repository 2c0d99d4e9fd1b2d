"""`models.json`: the files of a models directory, with their thresholds and input sizes."""

import hashlib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from gaitway_models.errors import UserError

REGISTRY_FILE = "models.json"


class ModelsError(UserError):
    """The detector or the segmenter is unavailable or invalid."""


class ModelFile(BaseModel):
    """One ONNX file of a models directory."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    file: str
    sha256: str | None = None
    origin: str = ""
    license: str = Field(default="", alias="licence")

    def verify_file(self, directory: Path) -> Path:
        """Return the file's path after checking that it exists and matches `sha256`, if set."""
        path = directory / self.file
        if not path.is_file():
            cause = "is missing"
        elif self.sha256 and compute_sha256(path) != self.sha256.lower():
            cause = f"does not match its hash in {REGISTRY_FILE}"
        else:
            return path
        raise ModelsError(
            f"The model {path} {cause}. Restore it, or delete {directory / REGISTRY_FILE} and run "
            "`gaitway fetch-models`."
        )


class DetectorSpec(ModelFile):
    """A person detector. The defaults are DETR's; docs/third-party-models.md defines each field."""

    score_threshold: float = Field(default=0.8, ge=0, lt=1)
    max_box_overlap: float = Field(default=0.7, gt=0, le=1)
    input_size_multiple: PositiveInt = 32
    frame_input_pixels: PositiveInt = 384 * 256
    region_input_pixels: PositiveInt = 224 * 224
    min_person_height: PositiveInt = 48
    max_upscale: PositiveFloat = 2.0


class SegmenterSpec(ModelFile):
    """A segmenter. The defaults are BlazePose's; docs/third-party-models.md defines each field."""

    input_size: tuple[PositiveInt, PositiveInt] = (224, 192)  # height, width
    crop_scale: PositiveFloat = 1.32
    min_keypoint_logit: float = -1.0
    min_knee_logit: float = -1.0
    upright_head_logit: float = 1.0
    mask_logit_clip: PositiveFloat = 130
    uncertain_mask_logit: PositiveFloat = 3
    max_mask_uncertainty: PositiveFloat = 0.65
    max_confident_mask_uncertainty: PositiveFloat = 0.4


class ModelRegistry(BaseModel):
    """The models of one directory.

    Attributes:
        revision: The version of the converters that populated the directory. A registry without
            one is maintained by the user and is never replaced.
        cpu_detector: Replaces `detector` on a CPU.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    revision: int | None = None
    detector: DetectorSpec
    cpu_detector: DetectorSpec | None = None
    segmenter: SegmenterSpec = Field(alias="body")

    @property
    def models(self) -> list[ModelFile]:
        return [model for model in (self.detector, self.cpu_detector, self.segmenter) if model]

    @classmethod
    def read_directory(cls, directory: Path) -> Self:
        """Parse the registry file of `directory`, or raise ModelsError."""
        path = directory / REGISTRY_FILE
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            causes = (" ".join([*map(str, cause["loc"]), cause["msg"]]) for cause in error.errors())
            raise ModelsError(f"{path} is not valid: {'; '.join(causes)}.") from error
        except (OSError, UnicodeError) as error:
            raise ModelsError(f"{path} cannot be read as UTF-8 text: {error}") from error


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
