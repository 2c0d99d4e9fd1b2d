"""Optimizers and learning rate schedules."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gaitway_training.networks.layers import PartLinear
from gaitway_training.recipe import Schedule

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum that is orthogonalized before each step (Jordan et al., 2024).

    `torch.optim.Muon` accepts only 2-D weights. This class treats a convolution kernel as one
    matrix, and a 3-D weight as a stack of matrices.
    """

    def __init__(
        self,
        kernels: Iterable[Tensor],
        learning_rate: float,
        weight_decay: float,
        is_relative: bool = False,
    ) -> None:
        super().__init__(kernels, {"lr": learning_rate, "weight_decay": weight_decay})
        self._is_relative = is_relative

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                gradient = kernel.grad.lerp(momentum, _MOMENTUM)  # Nesterov momentum
                update = _orthogonalize_matrix(
                    gradient if gradient.ndim == 3 else gradient.flatten(1)
                )
                if self._is_relative:
                    state = self.state[kernel]
                    if "scale" not in state:
                        state["scale"] = (
                            kernel.norm() / (kernel.numel() / max(update.shape[-2:])) ** 0.5
                        )
                    update = update * state["scale"]
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"])


def build_optimizers(model: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Build the optimizers of `schedule.optimiser`.

    With "muon", Muon updates the convolution kernels and, if `muon_heads` is set, the `PartLinear`
    weights. AdamW updates the other parameters.
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    lr, weight_decay = schedule.rate, schedule.weight_decay
    optimizers: list[torch.optim.Optimizer] = []
    if schedule.optimiser == "muon":
        heads = {layer.weight for layer in model.modules() if isinstance(layer, PartLinear)}
        kernels = [w for w in weights if w.ndim > 3 or (schedule.muon_heads and w in heads)]
        optimizers.append(Muon(kernels, schedule.muon_rate, weight_decay, schedule.muon_relative))
        weights = [weight for weight in weights if weight not in set(kernels)]
    if schedule.optimiser == "sgd":
        optimizers.append(torch.optim.SGD(weights, lr, momentum=0.9, weight_decay=weight_decay))
    else:
        adam_class = torch.optim.Adam if schedule.optimiser == "adam" else torch.optim.AdamW
        optimizers.append(adam_class(weights, lr, weight_decay=weight_decay, fused=True))
    return optimizers


def set_learning_rates(
    optimizers: list[torch.optim.Optimizer], schedule: Schedule, step: int
) -> None:
    """Set the learning rates for `step`, with warmup and either step or linear decay."""
    if schedule.milestones:
        factor = 0.1 ** sum(step >= milestone for milestone in schedule.milestones)
    else:
        factor = min(1, (schedule.steps - step) / max(schedule.decay * schedule.steps, 1))
    factor *= min(1, (step + 1) / (schedule.warmup + 1))
    for optimizer in optimizers:
        peak_rate = schedule.muon_rate if isinstance(optimizer, Muon) else schedule.rate
        for group in optimizer.param_groups:
            group["lr"] = peak_rate * factor


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalize_matrix(matrix.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (torch.linalg.matrix_norm(matrix, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.mT
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
