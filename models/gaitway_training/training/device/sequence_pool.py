"""Silhouette sequences in device memory, and the sampling of clips from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gaitway_models.arrays import Integers, Pixels
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_training.recipe import Sampling
from gaitway_training.training.device.random_source import RandomSource

_SLOW_CAMERA_FPS = (7, 15)


@dataclass(frozen=True)
class PoolSequence:
    """One sequence of a subject.

    Attributes:
        silhouettes: [T, 64, 64].
        knee_strip: [T, 44, 3], or None if the network has no knee branch.
        weight: The relative probability with which it is drawn.
    """

    silhouettes: Pixels
    knee_strip: Pixels | None
    view: str = ""
    weight: float = 1


class SequencePool:
    """The frames of all sequences, concatenated. Only their indices are on the host."""

    def __init__(self, subjects: Sequence[Sequence[PoolSequence]], device: torch.device) -> None:
        sequences = [sequence for subject in subjects for sequence in subject]
        counts = np.array([len(subject) for subject in subjects])
        self._subject_sequences = np.split(np.arange(len(sequences)), counts.cumsum()[:-1])
        self._lengths = np.array([len(sequence.silhouettes) for sequence in sequences])
        self._starts = self._lengths.cumsum() - self._lengths
        self._weights = np.array([sequence.weight for sequence in sequences])
        self._views = np.unique([sequence.view for sequence in sequences], return_inverse=True)[1]
        self.silhouettes = _concatenate([sequence.silhouettes for sequence in sequences], device)
        strips = [each.knee_strip for each in sequences if each.knee_strip is not None]
        self.knee_strips = _concatenate(strips, device) if strips else None

    @property
    def subject_count(self) -> int:
        return len(self._subject_sequences)

    def sample_sequences(
        self, subjects: Integers, sampling: Sampling, rng: np.random.Generator
    ) -> Integers:
        """Sample sequence indices [subjects, clips], with repeats only if there are too few."""
        shares_views = rng.random() < sampling.shared_views
        rows: list[Integers] = []
        for subject in subjects:
            candidates = self._subject_sequences[subject]
            candidates = candidates[np.argsort(rng.exponential(1 / self._weights[candidates]))]
            if shares_views and rows:
                candidates = self._sort_by_views(candidates, self._views[rows[0]])
            rows.append(np.resize(candidates, sampling.batch.clips))
        return np.stack(rows)

    def sample_frames(
        self,
        sequences: Integers,
        speeds: np.ndarray,
        sampling: Sampling,
        slow_camera: float,
        random: RandomSource,
    ) -> Tensor:
        """Sample frame indices [N, T], one clip from each of `sequences` [N]. Short ones loop.

        Args:
            speeds: [N], the playback speed of each clip.
            slow_camera: The probability of repeating frames, as resampling does at 7 to 15 fps.
        """
        rng, count, lengths = random.host, len(sequences), self._lengths[sequences, None]
        if sampling.ordered:
            window = sampling.frames + sampling.skip
            frame_indices = np.sort(rng.random((count, window)).argsort()[:, : sampling.frames])
            period = FRAMES_PER_SECOND / rng.uniform(*_SLOW_CAMERA_FPS, (count, 1))
            is_slow = rng.random((count, 1)) < slow_camera
            times = np.where(is_slow, frame_indices // period * period, frame_indices)
            offsets = np.round(times * speeds[:, None]).astype(int)
            offsets += rng.integers(np.maximum(lengths - offsets[:, -1:], 1))
        else:
            orders = (rng.permutation(length) for length in lengths[:, 0])
            offsets = np.stack([np.resize(order, sampling.frames) for order in orders])
        return random.to_device(self._starts[sequences, None] + offsets % lengths)

    def _sort_by_views(self, candidates: Integers, views: Integers) -> Integers:
        """Reorder `candidates` to begin with one sequence of each of `views`, where present."""
        leading, remaining = [], candidates
        for view in views:
            if (matches := np.flatnonzero(self._views[remaining] == view)).size:
                leading.append(remaining[matches[0]])
                remaining = np.delete(remaining, matches[0])
        return np.array([*leading, *remaining])


def _concatenate(arrays: Sequence[Pixels], device: torch.device) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays)).to(device)
