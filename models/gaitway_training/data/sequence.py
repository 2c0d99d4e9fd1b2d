"""A labeled gait sequence on disk, loaded on demand."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from gaitway_models.errors import AcquisitionError, Reason, UserError
from gaitway_models.samples.sample import Sample
from gaitway_training.data.files import IMAGE_SUFFIXES, list_files
from gaitway_training.data.masks import build_silhouette_sample
from gaitway_training.data.pickles import load_pickles


class SequenceFormat(Enum):
    """The format of the file or directory at a sequence's path."""

    PICKLES = auto()
    MASK_IMAGES = auto()
    SAMPLE = auto()
    ACQUISITION_ERROR = auto()  # written by `gaitway prepare` for a failure to acquire
    VIDEO = auto()
    STILL = auto()  # one unmasked person crop


@dataclass(frozen=True, slots=True)
class LabeledSequence:
    """A sequence's labels and path.

    `condition` and `view` are the directory levels below the subject, or "" if absent.
    """

    subject: str
    condition: str
    view: str
    path: Path
    storage: SequenceFormat

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.subject, self.condition, self.view)))

    def load(self, max_images: int | None = None) -> Sample:
        """Load the aligned sample.

        Args:
            max_images: Stop reading a directory of mask images after this many usable ones.

        Raises:
            AcquisitionError: The sequence is empty or corrupt. The message gives its path.
        """
        try:
            return self._read_sample(max_images)
        except AcquisitionError as error:
            raise AcquisitionError(error.reason, f"{self.path}: {error.message}") from error
        except (OSError, UserError, ValueError) as error:
            raise AcquisitionError(Reason.DAMAGED_MEDIA, f"{self.path}: {error}") from error

    def _read_sample(self, max_images: int | None) -> Sample:
        # The codecs are imported lazily, so that a process that reads only pickles starts quickly.
        match self.storage:
            case SequenceFormat.PICKLES:
                return load_pickles(self.path)
            case SequenceFormat.MASK_IMAGES:
                from gaitway_models.media.masks import decode_mask, normalize_masks

                images = list_files(self.path, IMAGE_SUFFIXES)
                masks = (decode_mask(image.read_bytes()) for image in images)
                return build_silhouette_sample(normalize_masks(masks), max_images)
            case SequenceFormat.SAMPLE:
                from gaitway_models.samples.codec import decode_sample

                return decode_sample(self.path.read_bytes())
            case SequenceFormat.ACQUISITION_ERROR:
                raise parse_acquisition_error(self.path.read_text(encoding="utf-8"))
            case SequenceFormat.VIDEO | SequenceFormat.STILL:
                raise AcquisitionError(
                    Reason.INVALID_SILHOUETTES, "Run `gaitway prepare` on it first."
                )


def format_acquisition_error(error: AcquisitionError) -> str:
    """Return the content of a `.refused` file: the reason on one line, then the message."""
    return f"{error.reason}\n{error.message}\n"


def parse_acquisition_error(content: str) -> AcquisitionError:
    """Parse the content of a `.refused` file."""
    reason, _, message = content.partition("\n")
    return AcquisitionError(Reason(reason), message.strip())
