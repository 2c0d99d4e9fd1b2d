"""Checkpoints from which a stage's training resumes exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import torch
from torch import nn

from gaitway_models.errors import UserError
from gaitway_models.files import write_atomically
from gaitway_training.recipe import Stage, StageName
from gaitway_training.weights import save_network


@dataclass(frozen=True)
class Checkpoints:
    """`write_run_record` is called before each save, so a killed run can be exported."""

    run_directory: Path
    name: StageName
    stage: Stage
    subject_ids: list[str]
    seed: int
    write_run_record: Callable[[], None]

    def save_state(
        self, step: int, task: nn.Module, optimizers: list[torch.optim.Optimizer]
    ) -> None:
        """Write the run record, the network's weights and the checkpoint after `step` steps."""
        state = {
            "step": step,
            "identity": self._build_identity(),
            "task": task.state_dict(),
            "optimisers": [optimizer.state_dict() for optimizer in optimizers],
        }
        buffer = BytesIO()
        torch.save(state, buffer)
        self.write_run_record()
        save_network(
            self.run_directory, self.name, task.get_submodule("network"), self.stage.network
        )
        write_atomically(self._path, buffer.getvalue())

    def restore_state(self, task: nn.Module, optimizers: list[torch.optim.Optimizer]) -> int:
        """Load the checkpoint, if there is one, and return the number of completed steps."""
        if not self._path.exists():
            return 0
        state = torch.load(self._path, map_location="cpu", weights_only=True)
        if state["identity"] != self._build_identity():
            raise UserError(
                f"{self.run_directory} holds a {self.name} stage of another recipe or other "
                "subjects. Only schedule.steps may change. Pass a new --out, and this run as "
                "--start-from."
            )
        task.load_state_dict(state["task"])
        for optimizer, saved in zip(optimizers, state["optimisers"], strict=True):
            optimizer.load_state_dict(saved)
        return int(state["step"])

    @property
    def _path(self) -> Path:
        return self.run_directory / "checkpoints" / f"{self.name}.pt"

    def _build_identity(self) -> list[object]:
        recipe = self.stage.model_dump_json(exclude={"schedule": {"steps"}}, exclude_defaults=True)
        return [recipe, self.subject_ids, self.seed]
