"""The batches of the detector, locator and rgb stages, which are made on the host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from gaitway_models.samples.sample import Sample
from gaitway_training.recipe import Stage
from gaitway_training.training.augmentation import TrainingExample, augment_sample
from gaitway_training.training.distributed import DistributedContext
from gaitway_training.training.subject_sources import RecordedSubjects, render_synthetic_clip

_SHARED_OUTFIT_PROBABILITY = 0.6  # that all synthetic subjects of a batch wear one outfit

Arrays = dict[str, NDArray[Any]]
Encoder = Callable[[TrainingExample, np.random.Generator], Arrays]


@dataclass(frozen=True)
class HostBatches(Dataset[Arrays]):
    """This process's shard of each step's batch, which depends only on the seed and the step.

    Attributes:
        encode: Converts an example to a task's input arrays. "label" is added to them: the index of
            a recorded subject, or a negative number for a synthetic one.
        has_color: Whether clips keep their color crops.
    """

    stage: Stage
    subjects: RecordedSubjects
    encode: Encoder
    has_color: bool
    seed: int
    process: DistributedContext
    worker_count: int = 0

    def iterate_steps(self, steps: range) -> Iterator[dict[str, Tensor]]:
        """Yield this process's shard of the batch of each of `steps`, on its device."""
        for batch in DataLoader(self, None, sampler=steps, num_workers=self.worker_count):
            yield {name: tensor.to(self.process.device) for name, tensor in batch.items()}

    def get_batch(self, step: int) -> dict[str, Tensor]:
        """Return the global batch of `step`, of all processes."""
        arrays = replace(self, process=DistributedContext(self.process.device))[step]
        return {name: torch.from_numpy(x).to(self.process.device) for name, x in arrays.items()}

    def __getitem__(self, step: int) -> Arrays:
        sampling = self.stage.sampling
        rng = np.random.default_rng([self.seed, step])
        synthetic_count = 0
        if rng.random() < sampling.synthetic_batches:
            synthetic_count = round(sampling.synthetic_people * sampling.batch.people)
        recorded_count = min(sampling.batch.people - synthetic_count, len(self.subjects))
        labels = [*rng.choice(len(self.subjects), recorded_count, replace=False).tolist()]
        labels += [-1 - int(seed) for seed in rng.integers(2**31, size=synthetic_count)]
        labels = np.resize(labels, sampling.batch.people).tolist()
        has_shared_outfit = rng.random() < _SHARED_OUTFIT_PROBABILITY
        outfit_seed = int(rng.integers(2**31)) if has_shared_outfit else None
        camera_seeds = rng.integers(2**31, size=(len(labels), sampling.batch.clips))

        examples = []
        for subject_index, label in enumerate(labels):
            sequences = self.subjects.shuffle_sequences(label, rng) if label >= 0 else []
            for clip_index in range(sampling.batch.clips):
                index = subject_index * sampling.batch.clips + clip_index
                if index % self.process.world_size != self.process.rank:
                    continue
                clip_rng = np.random.default_rng([self.seed, step, index + 1])
                if sequences:
                    offset = clip_index % len(sequences)
                    rotated = sequences[offset:] + sequences[:offset]
                    sample = self.subjects.sample_clip(rotated, clip_rng)
                else:
                    camera_seed = int(camera_seeds[subject_index, clip_index])
                    sample = render_synthetic_clip(
                        -label, outfit_seed, camera_seed, sampling.frames, self.has_color, clip_rng
                    )
                sample = self._drop_unused_color(sample)
                example = augment_sample(sample, self.stage.augmentation, clip_rng)
                examples.append({**self.encode(example, clip_rng), "label": np.asarray(label)})
        return {name: np.stack([arrays[name] for arrays in examples]) for name in examples[0]}

    def _drop_unused_color(self, sample: Sample) -> Sample:
        if self.has_color:
            return sample
        return replace(sample, silhouettes=sample.get_network_silhouettes(), color=None)
