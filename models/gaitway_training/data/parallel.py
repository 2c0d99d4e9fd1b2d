"""A thread pool map with a progress bar."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from gaitway.cli.terminal import create_progress_bar
from gaitway_models.inference.devices import get_cpu_count

DEFAULT_WORKER_COUNT = get_cpu_count(max_count=8)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str, worker_count: int
) -> dict[Item, Result]:
    """Apply `function` to each distinct item, and return the results in input order.

    An exception or Ctrl-C cancels the calls that have not started.
    """
    pool = ThreadPoolExecutor(worker_count)
    try:
        futures = {item: pool.submit(function, item) for item in dict.fromkeys(items)}
        with create_progress_bar() as progress:
            tracked = progress.track(futures.items(), description=label)
            return {item: future.result() for item, future in tracked}
    finally:
        pool.shutdown(cancel_futures=True)
