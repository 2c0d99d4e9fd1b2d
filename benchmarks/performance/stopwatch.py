"""Times each operation at two input sizes, and reports how the time scales."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from benchmarks.support.common import build_gaitway_command
from gaitway.cli.terminal import build_text_table, console, print_warning

_TABLE_WIDTH = 120
_SUPERLINEAR_TOLERANCE = 1.25  # time ratio over size ratio above which a row is marked


def read_cpu_seconds() -> float:
    """Return the CPU seconds of this process and all its descendants, including exited ones."""
    exited = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = time.process_time() + exited.ru_utime + exited.ru_stime
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


class Stopwatch:
    """Records timings. `seconds` maps each operation to its duration by input size."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._units: dict[str, str] = {}
        self.seconds: dict[str, dict[int, float]] = {}

    @contextmanager
    def time_block(
        self, operation: str, size: int = 1, unit: str = "", repeats: int = 1
    ) -> Iterator[None]:
        start = self._clock()
        yield
        seconds = (self._clock() - start) / repeats
        self.seconds.setdefault(operation, {})[size] = seconds
        self._units[operation] = unit
        label = f"{operation} ({size} {unit})" if unit else operation
        print_warning(f"{label}: {_format_duration(seconds)}", style="dim")

    def time_calls(
        self, operation: str, size: int, unit: str, function: Callable[[], object], repeats: int = 1
    ) -> None:
        """Record the mean duration of `repeats` calls to `function`."""
        with self.time_block(operation, size, unit, repeats):
            for _ in range(repeats):
                function()

    def time_command(self, operation: str, size: int, unit: str, *arguments: object) -> None:
        """Time one `gaitway` process, including startup. `verify` may exit with 1 (non-match)."""
        with self.time_block(operation, size, unit):
            result = subprocess.run(
                build_gaitway_command(*arguments), capture_output=True, text=True
            )
        allowed_codes = (0, 1) if arguments[0] == "verify" else (0,)
        if result.returncode not in allowed_codes or "Traceback" in result.stderr:
            raise RuntimeError(f"{operation} failed: {result.stderr}")

    def print_table(self) -> None:
        headers = ["Operation", "Sizes", "Small", "Large", "Size ratio", "Time ratio", "Per unit"]
        console.width = max(console.width, _TABLE_WIDTH)
        console.print(build_text_table(headers, map(self._format_row, self.seconds)))

    def _format_row(self, operation: str) -> list[str]:
        (small, small_seconds), *larger = sorted(self.seconds[operation].items())
        if not larger:
            return [operation, "", _format_duration(small_seconds), "", "", "", ""]
        large, large_seconds = larger[-1]
        size_ratio, time_ratio = large / small, large_seconds / small_seconds
        marker = " SUPERLINEAR" if time_ratio > _SUPERLINEAR_TOLERANCE * size_ratio else ""
        return [
            operation,
            f"{small:,}, {large:,} {self._units[operation]}",
            _format_duration(small_seconds),
            _format_duration(large_seconds),
            f"x{size_ratio:.3g}",
            f"x{time_ratio:.1f}{marker}",
            _format_duration(max(large_seconds - small_seconds, 0) / (large - small)),
        ]


def _format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"
