"""Elapsed time by processing stage."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class StageTimer:
    """Adds elapsed seconds to `totals`, by stage name."""

    def __init__(self, totals: dict[str, float]) -> None:
        self._totals = totals

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        """Time the body of a `with` statement."""
        start = time.perf_counter()
        yield
        self._totals[name] = self._totals.get(name, 0.0) + time.perf_counter() - start

    def time_iteration[T](self, name: str, items: Iterable[T]) -> Iterator[T]:
        """Yield `items`, none of which may be None, and time the production of each."""
        iterator = iter(items)
        while True:
            with self.time_stage(name):
                item = next(iterator, None)
            if item is None:
                return
            yield item
