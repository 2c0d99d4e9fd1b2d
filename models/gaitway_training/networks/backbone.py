"""The interface of a backbone."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

Span = tuple[float, float]


class InputWidths(NamedTuple):
    """Channel counts of the frames, and of the trunk's input if an awareness module changes it."""

    frames: int = 1
    trunk: int | None = None


class Backbone(nn.Module, ABC):
    """Maps clips to part features. An awareness module can run between the stem and the trunk.

    Attributes:
        stem_channels: The channel count of the stem's output.
        channels: The channel count of the trunk's output.
        head_channels: The published dimension of a part's embedding.
        spans: Each part's top and bottom, as fractions of the body height.
        height: The input height in pixels.
        stem_stride: The temporal stride of the stem, in frames.
    """

    stem_channels: int
    channels: int
    head_channels: int
    spans: list[Span]
    height = 64
    stem_stride = 1

    @abstractmethod
    def forward_stem(self, clips: Tensor) -> Tensor:
        """Map [N, T, C, H, W] to [N, T / stem_stride, stem_channels, H', W']."""

    @abstractmethod
    def forward_trunk(self, clips: Tensor) -> Tensor:
        """Map the stem's output to [N, P, channels]."""


def compute_strip_spans(*counts: int) -> list[Span]:
    """Return the spans of `count` equal horizontal strips, for each of `counts`."""
    return [(strip / count, (strip + 1) / count) for count in counts for strip in range(count)]
