"""Load sequences and embed them with the serving code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.embedder import Embedder
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.errors import AcquisitionError
from gaitway_models.inference.devices import Device
from gaitway_models.inference.runtime import Runtime
from gaitway_models.limits import MediaLimits
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.pipeline import load_track_extractor
from gaitway_models.samples.from_masks import build_mask_track
from gaitway_models.samples.sample import Sample
from gaitway_models.tracking.extractor import TrackExtractor
from gaitway_training.data import LabeledSequence, SequenceFormat
from gaitway_training.data.parallel import DEFAULT_WORKER_COUNT, map_in_threads
from gaitway_training.data.stills import load_stills_sample
from gaitway_training.data.videos import extract_video_sample, select_sample
from gaitway_training.evaluation.occlusion import OcclusionSetting
from gaitway_training.evaluation.splits import ProtocolSplits


@dataclass(frozen=True)
class EmbeddingResults[Result]:
    """For each sequence, either a template or a failure to acquire."""

    templates: dict[LabeledSequence, Result]
    errors: dict[LabeledSequence, AcquisitionError]


class SequenceEmbedder:
    """Loads and embeds sequences in a thread pool. It uses a video's longest usable track."""

    def __init__(
        self, bundle: Bundle, device: Device = "auto", worker_count: int = DEFAULT_WORKER_COUNT
    ) -> None:
        self._runtime = Runtime(device, threads=1)
        self._embedder = Embedder(bundle, self._runtime)
        self._worker_count = worker_count

    def embed_sequences(self, sequences: Sequence[LabeledSequence]) -> EmbeddingResults[Template]:
        """Embed `sequences` with no added occlusion."""
        load_sample = self._create_loader(sequences)
        return self._map_sequences(
            lambda sequence: self._embedder.embed_sample(load_sample(sequence)),
            sequences,
            "Embedding",
        )

    def embed_occluded(
        self, splits: ProtocolSplits, setting: OcclusionSetting, draw: int
    ) -> EmbeddingResults[Template]:
        """Embed the sequences of `splits` under the occlusions that `draw` seeds.

        The occluded frames are realigned or rejected, like silhouettes that a client uploads.
        """
        load_sample, probes = self._create_loader(splits.sequences), set(splits.probes)

        def embed_sequence(sequence: LabeledSequence) -> Template:
            silhouettes = load_sample(sequence).silhouettes
            occluded = setting.occlude_silhouettes(silhouettes, sequence, sequence in probes, draw)
            track = build_mask_track(occluded, FRAMES_PER_SECOND, MediaLimits())
            return self._embedder.embed_sample(select_sample([track], use_longest=True))

        label = f"Occlusion {setting}, draw {draw + 1}"
        return self._map_sequences(embed_sequence, splits.sequences, label)

    def embed_stills(
        self, sequences: Sequence[LabeledSequence]
    ) -> EmbeddingResults[PartEmbeddings]:
        """Segment each sequence of stills, and embed it with the RGB branch only."""
        segmenter = self._track_extractor.segmenter
        return self._map_sequences(
            lambda sequence: self._embedder.embed_rgb(load_stills_sample(sequence, segmenter)),
            sequences,
            "Stills",
        )

    @cached_property
    def _track_extractor(self) -> TrackExtractor:
        """Loaded only for videos and stills, since its models may have to be downloaded."""
        return load_track_extractor(self._runtime)

    def _create_loader(
        self, sequences: Sequence[LabeledSequence]
    ) -> Callable[[LabeledSequence], Sample]:
        if not any(sequence.storage is SequenceFormat.VIDEO for sequence in sequences):
            return LabeledSequence.load
        extractor = self._track_extractor
        return lambda sequence: (
            extract_video_sample(sequence.path, extractor, use_longest=True)
            if sequence.storage is SequenceFormat.VIDEO
            else sequence.load()
        )

    def _map_sequences[Result](
        self,
        function: Callable[[LabeledSequence], Result],
        sequences: Sequence[LabeledSequence],
        label: str,
    ) -> EmbeddingResults[Result]:
        def catch_error(sequence: LabeledSequence) -> Result | AcquisitionError:
            try:
                return function(sequence)
            except AcquisitionError as error:
                # A copy, because the traceback would keep the frames in memory.
                return AcquisitionError(error.reason, error.message)

        results = map_in_threads(catch_error, sequences, label, self._worker_count).items()
        return EmbeddingResults(
            {
                sequence: result
                for sequence, result in results
                if not isinstance(result, AcquisitionError)
            },
            {
                sequence: result
                for sequence, result in results
                if isinstance(result, AcquisitionError)
            },
        )
