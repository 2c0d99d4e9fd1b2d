"""The batches of the gait stage. Each depends on the seed and its step alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from gaitway_models.embedding.inputs import MIN_INPUT_FRAMES, select_frame_indices
from gaitway_models.embedding.knee_strip import DEFAULT_KNEE_HEIGHT, get_interval_indices
from gaitway_models.occlusion.geometry import BAND_COUNT, OcclusionGeometry
from gaitway_models.samples.sample import NETWORK_HEIGHT
from gaitway_training.data import LabeledSequence
from gaitway_training.networks.branch import Branch
from gaitway_training.recipe import Stage
from gaitway_training.training.device import transforms
from gaitway_training.training.device.geometry import (
    add_margin,
    align_clips,
    mirror_clips,
    remove_margin,
)
from gaitway_training.training.device.occluder import (
    Occluder,
    add_locator_error,
    measure_visibility,
)
from gaitway_training.training.device.random_source import RandomSource
from gaitway_training.training.device.sequence_pool import SequencePool
from gaitway_training.training.device.sources import (
    load_recorded_subject,
    map_subjects,
    render_synthetic_subject,
)
from gaitway_training.training.distributed import DistributedContext

_MAX_SHARD_SEQUENCES = 12_000  # about 4 GB of frames
_STEPS_PER_SHARD = 1000
_SUBJECT_SPEED_DEVIATION = 0.05
_SITE_SUBJECT_FRACTION = 0.3
_KNEE_ROW = int(DEFAULT_KNEE_HEIGHT * NETWORK_HEIGHT)
_KNEE_COLUMNS = slice(10, 54)

type Transform = Callable[[Tensor, RandomSource], Tensor]


class GaitBatches:
    """Produces the tensors of `build_branch_inputs` with a batch axis, "visibility" and "label".

    A label is the index of a recorded subject, a larger number for one with a new body shape, or
    a negative number for a synthetic subject. A dataset of more than `_MAX_SHARD_SEQUENCES`
    sequences is split by subject into shards, which are loaded onto the device in rotation.
    """

    def __init__(
        self,
        stage: Stage,
        subjects: Sequence[Sequence[LabeledSequence]],
        network: Branch,
        seed: int,
        process: DistributedContext,
        worker_count: int = 0,
    ) -> None:
        self.stage, self._subjects, self._network = stage, subjects, network
        self._seed, self._process, self._worker_count = seed, process, worker_count
        shard_count = math.ceil(sum(map(len, subjects)) / _MAX_SHARD_SEQUENCES)
        shard_count = max(1, min(shard_count, len(subjects) // stage.sampling.batch.people))
        order = np.random.default_rng(seed).permutation(len(subjects))
        self._shards = np.array_split(order, shard_count)
        self._knees = network.input.knees
        self._loaded: dict[int, SequencePool] = {}

    def iterate_steps(self, steps: range) -> Iterator[dict[str, Tensor]]:
        """Yield this process's slice of each step's batch."""
        process_slice = slice(self._process.rank, None, self._process.world_size)
        for step in steps:
            yield {name: tensor[process_slice] for name, tensor in self.get_batch(step).items()}

    @torch.no_grad()
    def get_batch(self, step: int) -> dict[str, Tensor]:
        random = RandomSource(self._seed, step, self._process.device)
        with torch.autocast(random.device.type, enabled=False):
            clips, strips, labels = self._sample_clips(step, random)
            batch = self._encode_clips(self._augment_clips(clips, labels, random), strips, random)
        return {**batch, "label": random.to_device(labels)}

    def _sample_clips(
        self, step: int, random: RandomSource
    ) -> tuple[Tensor, Tensor | None, np.ndarray]:
        """Return silhouettes uint8 [N, T, 64, 64], knee strips [N, T, 44, 3], and labels [N]."""
        sampling, augmentation, rng = self.stage.sampling, self.stage.augmentation, random.host
        subject_count, clip_count = sampling.batch
        synthetic_count = 0
        if rng.random() < sampling.synthetic_batches:
            synthetic_count = round(sampling.synthetic_people * subject_count)
        sources = []
        if recorded_count := subject_count - synthetic_count:
            shard = step // _STEPS_PER_SHARD % len(self._shards)
            pool = self._load_shard(shard)
            is_reshaped = rng.random(pool.subject_count) < sampling.new_builds
            new_labels = len(self._subjects) + step * subject_count + np.arange(recorded_count)
            subjects = np.resize(rng.permutation(pool.subject_count), recorded_count)
            labels = np.where(is_reshaped[subjects], new_labels, self._shards[shard][subjects])
            sources.append((pool, subjects, labels))
        if synthetic_count:
            pool = self._synthetic_pool
            subjects = np.resize(rng.permutation(pool.subject_count), synthetic_count)
            sources.append((pool, subjects, -1 - subjects))
        clips, strips = [], []
        for pool, subjects, labels in sources:
            sequences = pool.sample_sequences(subjects, sampling, rng)
            log_speeds = rng.normal(0, _SUBJECT_SPEED_DEVIATION, len(subjects))
            log_speeds = np.repeat(log_speeds * (labels >= len(self._subjects)), clip_count)
            speeds = np.exp(rng.normal(log_speeds, augmentation.speed_deviation))
            frames = pool.sample_frames(
                sequences.ravel(), speeds, sampling, augmentation.slow_camera, random
            )
            clips.append(pool.silhouettes[frames])
            if pool.knee_strips is not None:
                strips.append(pool.knee_strips[frames])
        labels = np.concatenate([labels for _, _, labels in sources]).repeat(clip_count)
        return torch.cat(clips), torch.cat(strips) if strips else None, labels

    def _augment_clips(self, clips: Tensor, labels: np.ndarray, random: RandomSource) -> Tensor:
        """Return [N, T, 64, 64] in 0..1, after every transform but occlusion."""
        augmentation, rng = self.stage.augmentation, random.host
        subject_count, clip_count = self.stage.sampling.batch
        canvas = add_margin(clips / 255)

        def apply_transform(transform: Transform, is_selected: np.ndarray) -> np.ndarray:
            if is_selected.any():
                indices = random.to_device(np.flatnonzero(is_selected))
                canvas[indices] = transform(canvas[indices], random)
            return is_selected

        def apply_at_random(transform: Transform, probability: float) -> np.ndarray:
            return apply_transform(transform, rng.random(len(labels)) < probability)

        reshape = partial(transforms.change_body_shape, clips_per_subject=clip_count)
        apply_transform(reshape, labels >= len(self._subjects))
        is_at_site = rng.permutation(subject_count) < max(2, _SITE_SUBJECT_FRACTION * subject_count)
        is_at_site &= rng.random() < augmentation.site_defect
        needs_alignment = (
            apply_at_random(transforms.change_clothing, augmentation.clothing)
            | apply_at_random(transforms.add_gesture, augmentation.gesture)
            | apply_at_random(transforms.change_viewpoint, augmentation.viewpoint)
            | apply_at_random(transforms.soften_outline, augmentation.soften)
            | apply_at_random(transforms.add_holes, augmentation.holes)
            | apply_transform(transforms.add_site_defect, is_at_site.repeat(clip_count))
        )
        apply_transform(lambda selected, _: add_margin(align_clips(selected)), needs_alignment)
        apply_at_random(transforms.change_perspective, augmentation.perspective)
        apply_at_random(transforms.rotate_canvas, augmentation.rotate)
        apply_at_random(transforms.erase_rectangle, augmentation.erase)
        apply_at_random(lambda selected, _: mirror_clips(selected), augmentation.mirror)
        return remove_margin(canvas)

    def _encode_clips(
        self, clips: Tensor, strips: Tensor | None, random: RandomSource
    ) -> dict[str, Tensor]:
        """Occlude clips, and give the network's inputs as the serving pipeline would."""
        spec, (count, frame_count) = self._network.input, clips.shape[:2]
        observed, visibility = clips.clone(), torch.ones(count, BAND_COUNT, device=clips.device)
        is_occluded = random.host.random(count) < self.stage.augmentation.occlude
        if is_occluded.any():
            indices = random.to_device(np.flatnonzero(is_occluded))
            masks, unoccluded = self._occluder.draw_masks(len(indices), random), clips[indices]
            observed[indices] = align_clips(unoccluded * masks)
            if self._network.settings.restore:
                visibility[indices] = measure_visibility(unoccluded, masks)
                clips[indices] = add_locator_error(unoccluded * masks, masks, random)
            if strips is not None:
                strips[indices] *= masks[:, :, _KNEE_ROW, _KNEE_COLUMNS, None]
        frames = clips if self._network.settings.restore else observed
        order = np.resize(np.arange(frame_count), max(frame_count, MIN_INPUT_FRAMES))
        batch = {
            "frames": _to_pixels(frames)[:, random.to_device(order)],
            "visibility": visibility @ self._band_weights,
        }
        if spec.knees and strips is not None:
            intervals = get_interval_indices(frame_count, spec.knees.interval)
            batch["knee_strips"] = strips[:, random.to_device(intervals)]
        if spec.occlusion_frames != 0:
            step = spec.occlusion_step
            selection = order[
                select_frame_indices(len(order), spec.occlusion_frames)[step // 2 :: step]
            ]
            batch["observed"] = _to_pixels(observed[:, random.to_device(selection)])
        return batch

    def _load_shard(self, shard: int) -> SequencePool:
        if shard not in self._loaded:
            self._loaded.clear()
            load = partial(load_recorded_subject, sampling=self.stage.sampling, knees=self._knees)
            sequences = [self._subjects[index] for index in self._shards[shard].tolist()]
            subjects = map_subjects(load, sequences, self._worker_count)
            self._loaded[shard] = SequencePool(subjects, self._process.device)
        return self._loaded[shard]

    @cached_property
    def _synthetic_pool(self) -> SequencePool:
        sampling = self.stage.sampling
        count = min(sampling.synthetic_subjects, self.stage.schedule.steps * sampling.batch.people)
        render = partial(render_synthetic_subject, sampling=sampling, knees=self._knees)
        subjects = map_subjects(render, range(count), self._worker_count)
        return SequencePool(subjects, self._process.device)

    @cached_property
    def _occluder(self) -> Occluder:
        return Occluder(self.stage.augmentation, self.stage.sampling.frames, self._process.device)

    @cached_property
    def _band_weights(self) -> Tensor:
        """[BANDS, P], the linear map from the visibility of bands to that of parts."""
        unoccluded = OcclusionGeometry.create_unoccluded(1)
        bands = (replace(unoccluded, visibility=band[None]) for band in np.eye(BAND_COUNT))
        weights = np.stack([band.compute_part_visibility(self._network.spans) for band in bands])
        return torch.from_numpy(weights).to(self._process.device)


def _to_pixels(clips: Tensor) -> Tensor:
    return (clips * 255).round().to(torch.uint8)
