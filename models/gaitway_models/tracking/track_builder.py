"""Accumulation of one person's observations into a track."""

from collections import Counter
from collections.abc import Sequence

from gaitway_models.errors import AcquisitionError
from gaitway_models.samples.builder import SampleBuilder
from gaitway_models.samples.sample import Sample
from gaitway_models.samples.track import Track
from gaitway_models.segmentation.base import Observation, PersonSegmenter
from gaitway_models.tracking.config import TrackerConfig
from gaitway_models.tracking.inversion import InversionTest
from gaitway_models.tracking.quality import ObservationQuality, make_refusal
from gaitway_models.tracking.trajectory import Trajectory, TrajectoryPoint


class TrackBuilder:
    """Takes observations in time order, starting with `first`."""

    def __init__(
        self,
        segmenter: PersonSegmenter,
        config: TrackerConfig,
        first: Observation,
        quality: ObservationQuality,
    ) -> None:
        self._segmenter_id = segmenter.segmenter_id
        self._config = config
        self.inversion_test = InversionTest(segmenter, config)
        self.trajectory = Trajectory(TrajectoryPoint.from_observation(first), config)
        self.appearance = first.appearance
        self._sample_builders = self._create_sample_builders()
        self._quality_counts: Counter[ObservationQuality] = Counter()
        self._record_observation(first, quality)

    @property
    def needs_masks(self) -> bool:
        """Whether an observation like the last one would extend the sample."""
        clear = self._sample_builders[ObservationQuality.CLEAR]
        return not (
            self._last_quality is ObservationQuality.SMALL
            or self._sample_builders.get(self._last_quality, clear).is_full
            or clear.is_full
            or self.inversion_test.is_inverted
        )

    @property
    def has_full_sample(self) -> bool:
        """Whether a sample has `max_sample_frames` frames of walking."""
        return any(builder.is_full for builder in self._sample_builders.values())

    def add_observation(self, observation: Observation, quality: ObservationQuality) -> None:
        """Add `observation`, unless it is no later than the last one."""
        if observation.seconds > self.trajectory.end:
            self.trajectory.add_point(TrajectoryPoint.from_observation(observation))
            self._record_observation(observation, quality)

    def discard_masks(self) -> None:
        """Restart the sample, since the masks so far may include another person."""
        self._sample_builders = self._create_sample_builders()
        self._quality_counts = Counter({ObservationQuality.CROWDED: self._quality_counts.total()})

    def build_track(self, frame_times: Sequence[float]) -> Track:
        """Return the track, with id 0 and a box for each of `frame_times` that it spans."""
        start, end = self.trajectory.start, self.trajectory.end
        boxes = self.trajectory.interpolate_boxes(frame_times)
        if isinstance(result := self._build_sample(), AcquisitionError):
            return Track(0, start, end, boxes, refusal=result)
        return Track(0, start, end, boxes, sample=result)

    def _build_sample(self) -> Sample | AcquisitionError:
        if self.inversion_test.margin < 0:
            return make_refusal(ObservationQuality.INVERTED, self._config)
        samples: list[Sample] = []
        refusals: dict[ObservationQuality, AcquisitionError] = {}
        for quality, builder in self._sample_builders.items():
            try:
                samples.append(builder.build_sample())
            except AcquisitionError as refusal:  # copied, since its traceback references the frames
                refusals[quality] = AcquisitionError(refusal.reason, refusal.message)
        mode = self._quality_counts.most_common(1)[0][0]
        sufficient = self._config.sufficient_sample_frames
        if mode is ObservationQuality.SMALL:  # noise may put a few frames over the minimum height
            samples = [sample for sample in samples if len(sample) >= sufficient]
        if samples:
            return max(samples, key=lambda sample: min(len(sample), sufficient))
        return refusals.get(mode) or make_refusal(mode, self._config)

    def _record_observation(self, observation: Observation, quality: ObservationQuality) -> None:
        self._last_quality = quality
        self._quality_counts[quality] += 1
        if quality is not ObservationQuality.CROWDED:
            rate = max(self._config.track_appearance_rate, 1 / self._quality_counts.total())
            self.appearance = self.appearance.blend_with(observation.appearance, rate)
        if builder := self._sample_builders.get(quality):
            self.inversion_test.add_observation(observation)
            builder.add_observation(
                observation.seconds,
                observation.mask,
                observation.crop,
                observation.knee_row,
                observation.full_body_box,
            )

    def _create_sample_builders(self) -> dict[ObservationQuality, SampleBuilder]:
        return {
            quality: SampleBuilder(self._config.max_sample_frames, self._segmenter_id)
            for quality in (ObservationQuality.CLEAR, ObservationQuality.TRUNCATED)
        }
