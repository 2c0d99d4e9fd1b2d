"""The rank and device of this process among those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this process writes the files and the reports."""
        return self.rank == 0

    @property
    def has_fast_bfloat16(self) -> bool:
        """Whether bfloat16 is native. Emulated bfloat16 is slower than float32."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def reduce_any(self, flag: bool) -> bool:
        """Return whether `flag` is set in any process. Every process must call it."""
        if self.world_size == 1:
            return flag
        flags = torch.tensor(int(flag), device=self.device)
        distributed.all_reduce(flags)
        return bool(flags)

    def wait_for_all(self) -> None:
        self.reduce_any(False)


@contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    """Select a GPU if there is one, and join the process group if torchrun started this process."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
