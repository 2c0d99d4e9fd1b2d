"""From media to tracks: the pipeline that serving, inspection and data preparation share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from numpy.typing import NDArray

from gaitway_models.limits import MediaLimits
from gaitway_models.media import (
    Frame,
    VideoOverrides,
    decode_images,
    decode_mask_video,
    decode_video,
)
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.memory import release_freed_memory
from gaitway_models.samples.frame_rate_hint import add_frame_rate_hint
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.samples.track import Track
from gaitway_models.timing import StageTimer

# The models' modules are imported on first use: the server process and workers that handle only
# masks start faster without them.
if TYPE_CHECKING:
    from gaitway_models.inference.runtime import Runtime
    from gaitway_models.inference.session import Model
    from gaitway_models.tracking.extractor import TrackExtractor

type Masks = Iterable[NDArray[Any]]
type MediaSource = Video | FrameSequence | MaskSequence

# By model name: the input, then the outputs.
_TENSOR_NAMES = {"body": ("crop", "mask", "landmarks"), "detector": ("picture", "scores", "boxes")}
_SEGMENTER_ID_LENGTH = 12


@dataclass(frozen=True)
class Video:
    """A video file of people, or of one person's masks.

    Attributes:
        overrides: None if the user cannot give any. Refusals then do not suggest a frame rate.
    """

    file: BinaryIO
    overrides: VideoOverrides | None = None
    has_masks: bool = False


@dataclass(frozen=True)
class FrameSequence:
    """Encoded images of people, at `fps` frames per second."""

    images: Iterable[bytes]
    fps: float


@dataclass(frozen=True)
class MaskSequence:
    """One person's masks, each [H, W] or [H, W, channels], at `fps` frames per second."""

    masks: Masks
    fps: float


def extract_tracks(
    source: MediaSource,
    limits: MediaLimits,
    get_extractor: Callable[[], TrackExtractor],
    stage_seconds: dict[str, float] | None = None,
    wrap_frames: Callable[[Iterable[Frame]], Iterable[Frame]] = iter,
    wrap_masks: Callable[[Masks], Masks] = iter,
) -> list[Track]:
    """Decode `source`, and return a track with a sample or a refusal for each person.

    Args:
        get_extractor: Not called for masks, which need no detector or segmenter.
        stage_seconds: Incremented by the time spent in each stage.
        wrap_frames: Wraps the decoded frames, to record them or to cancel by raising.
        wrap_masks: Wraps the decoded masks likewise.

    Raises:
        Refusal: For the media as a whole, as when it is corrupt or shows no person.
    """

    def track_people(frames: Iterable[Frame]) -> list[Track]:
        return get_extractor().extract_tracks(wrap_frames(frames), limits, stage_seconds)

    def align_masks(masks: Masks, fps: float) -> list[Track]:
        with StageTimer({} if stage_seconds is None else stage_seconds).time_stage("align"):
            return [build_mask_track(wrap_masks(masks), fps, limits)]

    if isinstance(source, FrameSequence):
        return track_people(decode_images(source.images, source.fps, limits))
    if isinstance(source, MaskSequence):
        return align_masks(source.masks, source.fps)
    overrides = source.overrides or VideoOverrides()
    if source.has_masks:
        tracks = align_masks(decode_mask_video(source.file, limits, overrides), FRAMES_PER_SECOND)
    else:
        tracks = track_people(decode_video(source.file, limits, overrides))
    return add_frame_rate_hint(tracks, source.file, overrides) if source.overrides else tracks


def select_track(
    tracks: Sequence[Track], track_id: int = 0, *, allow_multiple: bool = False
) -> Track | None:
    """Return the track with `track_id`, or for 0 the only usable track.

    If no track is usable, 0 selects the longest, whose refusal explains the failure to acquire.

    Args:
        allow_multiple: Whether 0 selects the longest of several usable tracks.

    Returns:
        None if no track has `track_id`, or if several are usable and that is not allowed.
    """
    if track_id:
        return next((track for track in tracks if track.track_id == track_id), None)
    usable = [track for track in tracks if track.refusal is None]
    if len(usable) > 1 and not allow_multiple:
        return None
    return max(usable or tracks, key=lambda t: t.end_seconds - t.start_seconds, default=None)


def load_track_extractor(runtime: Runtime, models_dir: Path | None = None) -> TrackExtractor:
    """Load the detector and the segmenter of `models_dir`, fetching them on first use.

    Raises:
        ModelsError: A model is unavailable, corrupt, or has other inputs or outputs.
    """
    from gaitway_models.detection.onnx_detector import OnnxDetector
    from gaitway_models.pretrained import ModelRegistry, fetch_models
    from gaitway_models.pretrained.registry import compute_sha256
    from gaitway_models.segmentation.blazepose import BlazePoseSegmenter
    from gaitway_models.tracking.config import TrackerConfig
    from gaitway_models.tracking.extractor import TrackExtractor

    directory = fetch_models(models_dir)
    registry = ModelRegistry.read_directory(directory)
    # The segmenter loads first, since `runtime` falls back to the CPU if it fails on the GPU.
    path = registry.segmenter.verify_file(directory)
    segmenter = BlazePoseSegmenter(
        _load_model(runtime, "body", path, concurrency=2),
        registry.segmenter,
        segmenter_id=compute_sha256(path)[:_SEGMENTER_ID_LENGTH],
    )
    spec = (not runtime.is_accelerated and registry.cpu_detector) or registry.detector
    detector = OnnxDetector(_load_model(runtime, "detector", spec.verify_file(directory)), spec)
    release_freed_memory()
    return TrackExtractor(detector, segmenter, TrackerConfig())


def _load_model(runtime: Runtime, name: str, path: Path, concurrency: int = 1) -> Model:
    from gaitway_models.inference.session import DeviceError
    from gaitway_models.pretrained import ModelsError

    try:
        model = runtime.load_model(name, path, concurrency)
    except DeviceError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        raise ModelsError(f"{path} is not an ONNX model that can be run: {error}") from error
    input_name, *output_names = _TENSOR_NAMES[name]
    if model.inputs != [input_name] or not set(output_names) <= set(model.outputs):
        raise ModelsError(
            f"The `{name}` model {path} must have the input {input_name} and the outputs "
            f"{' and '.join(output_names)}; it has {model.inputs} and {model.outputs}."
        )
    return model
