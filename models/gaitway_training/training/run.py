"""A training run: each stage of a recipe in order, in one directory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from gaitway_models.bundles.bundle import DEFAULT_BUNDLE
from gaitway_models.errors import UserError
from gaitway_models.files import write_atomically
from gaitway_training.data import Dataset
from gaitway_training.networks.branch import Branch
from gaitway_training.recipe import BatchShape, BranchStage, Recipe, Stage, StageName
from gaitway_training.training.batches import HostBatches
from gaitway_training.training.checkpoints import Checkpoints
from gaitway_training.training.device.gait_batches import GaitBatches
from gaitway_training.training.subject_sources import (
    RecordedSubjects,
    group_sequences,
    split_subjects,
)
from gaitway_training.training.tasks import BranchTask, DetectorTask, LocatorTask, Task, Tensors
from gaitway_training.training.trainer import ReportCallback, Trainer
from gaitway_training.weights import build_network, get_weights_path, load_network


@dataclass(frozen=True)
class TrainingRun:
    """A training run in one process.

    Attributes:
        start_from: A run or bundle with initial weights for some or all of the stages.
        detector_from: A run or bundle with the detector and locator, unless the recipe trains them.
        color_subjects: The subjects that have color crops; the rgb stage excludes the others.
    """

    directory: Path
    recipe: Recipe
    dataset: Dataset
    trainer: Trainer
    start_from: Path | None = None
    detector_from: Path | None = None
    color_subjects: frozenset[str] = frozenset()

    def train_stage(
        self, name: StageName, report_metrics: ReportCallback, write_run_record: Callable[[], None]
    ) -> bool:
        """Train the stage `name`, and return whether its schedule was completed."""
        stage, process = self.recipe.get_stages()[name], self.trainer.process
        if (batch_size := math.prod(stage.sampling.batch)) % process.world_size:
            raise UserError(
                f"{name}.sampling.batch has {batch_size} clips, which is not divisible by the "
                f"process count ({process.world_size}). Change --batch or --nproc-per-node."
            )
        training_ids, validation_ids = split_subjects(self.dataset, self.recipe.held_out)
        if name == "rgb" and stage.sampling.needs_data:
            training_ids, validation_ids = (
                [subject for subject in subjects if subject in self.color_subjects]
                for subjects in (training_ids, validation_ids)
            )
            if len(training_ids) < 2:
                raise UserError(
                    "The RGB branch needs color sequences of two or more training subjects; "
                    f"{self.dataset.root} has {len(training_ids)}."
                )
        if len(training_ids) < 2 and stage.sampling.needs_data:
            raise UserError(
                f"Training needs two or more subjects; {self.dataset.root} has {len(training_ids)}."
            )
        torch.manual_seed(self.recipe.seed)
        task = self._build_task(name, stage, len(training_ids))
        batches = self._build_batches(name, stage, task, training_ids)
        validation = None
        if len(validation_ids) > 1:
            validation_stage = _build_validation_stage(stage, len(validation_ids))
            validation = self._build_batches(name, validation_stage, task, validation_ids)
        seed = self.recipe.seed
        checkpoints = Checkpoints(self.directory, name, stage, training_ids, seed, write_run_record)
        return self.trainer.train_stage(task, batches, validation, checkpoints, report_metrics)

    def _build_task(self, name: StageName, stage: Stage, class_count: int) -> Task:
        network = build_network(name, stage.network.model_dump_json())
        source = self.start_from
        has_weights = source and get_weights_path(source, name).exists()
        source_state = load_network(source, name).state_dict() if source and has_weights else {}
        has_new_layers = network.state_dict().keys() - source_state.keys()
        if isinstance(network, Branch) and network.settings.imagenet and has_new_layers:
            network.load_imagenet()
        _copy_matching_weights(network, source_state, f"The {name} network in {source}")
        if not (isinstance(stage, BranchStage) and isinstance(network, Branch)):
            return DetectorTask(network) if name == "detector" else LocatorTask(network)
        for frozen_name, source in self.find_frozen_sources().items():
            self._copy_frozen_network(frozen_name, source)
        if stage.network.awareness and not get_weights_path(self.directory, "detector").exists():
            raise UserError(
                f"The {name} stage needs the recipe's detector. Train that first, or pass a "
                "trained detector's run or bundle as --detector."
            )
        detector = load_network(self.directory, "detector") if stage.network.awareness else None
        return BranchTask(network, stage.losses, detector, class_count)

    def list_weight_sources(self) -> list[Path]:
        """Return the runs and bundles from which this run copies weights."""
        initial_sources = [self.start_from] if self.start_from else []
        return [*self.find_frozen_sources().values(), *initial_sources]

    def find_frozen_sources(self) -> dict[StageName, Path]:
        """Return the source of each frozen network that the recipe needs and does not train."""
        branches = [stage.network for stage in (self.recipe.gait, self.recipe.rgb) if stage]
        is_required: dict[StageName, bool] = {
            "detector": any(branch.awareness or branch.restore for branch in branches),
            "locator": any(branch.restore for branch in branches),
        }
        sources, stages = {}, self.recipe.get_stages()
        for name in (name for name in is_required if is_required[name] and name not in stages):
            has_source_weights = (
                self.start_from and get_weights_path(self.start_from, name).exists()
            )
            default = self.start_from if self.start_from and has_source_weights else DEFAULT_BUNDLE
            sources[name] = self.detector_from or default
        return sources

    def _copy_frozen_network(self, name: StageName, source: Path) -> None:
        """Copy the weights into the run's directory, so that the run is self-contained."""
        path = get_weights_path(self.directory, name)
        if self.trainer.process.is_main and not path.exists():
            load_network(source, name)
            write_atomically(path, get_weights_path(source, name).read_bytes())
        self.trainer.process.wait_for_all()

    def _build_batches(
        self, name: StageName, stage: Stage, task: Task, subject_ids: list[str]
    ) -> HostBatches | GaitBatches:
        options = self.recipe.seed, self.trainer.process, self.trainer.worker_count
        if name == "gait" and isinstance(task, BranchTask):
            return GaitBatches(
                stage, group_sequences(self.dataset.walks, subject_ids), task.network, *options
            )
        subjects = RecordedSubjects(self.dataset.walks, subject_ids, stage.sampling, name == "rgb")
        return HostBatches(stage, subjects, task.encode, name == "rgb", *options)


def _copy_matching_weights(network: nn.Module, source_state: Tensors, origin: str) -> None:
    """Copy tensors by name, so that a recipe can add a module to a trained backbone.

    A target tensor that is larger than its source keeps its initial values outside the leading
    block.
    """
    target_state = network.state_dict()
    pairs = [(target_state[key], x) for key, x in source_state.items() if key in target_state]
    if 2 * sum(target.shape == source.shape for target, source in pairs) < len(source_state):
        raise UserError(f"{origin} does not match the recipe's architecture.")
    for target, source in pairs:
        if (leading_block := target[tuple(map(slice, source.shape))]).shape == source.shape:
            leading_block.copy_(source)


def _build_validation_stage(stage: Stage, subject_count: int) -> Stage:
    """Return `stage` with a larger batch of unmodified subjects, recorded ones if it uses any."""
    changes: dict[str, object] = {"batch": BatchShape(min(subject_count, 16), 8), "new_builds": 0}
    if stage.sampling.needs_data:
        changes["synthetic_batches"] = 0
    return stage.model_copy(update={"sampling": stage.sampling.model_copy(update=changes)})
