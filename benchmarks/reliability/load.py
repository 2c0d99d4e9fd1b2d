"""Load test: offers four times the server's maximum throughput, and checks every response."""

import asyncio
import itertools
import statistics
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support.harness import create_parser, monitor_memory, report_and_exit
from gaitway import AsyncClient, GaitwayError, Reason
from gaitway_server.subprocess_server import RunningServer, run_server_subprocess
from testing import clips
from testing.server import encode_walker_silhouettes, read_metric

_LOAD_FACTOR = 4
_CLOSED_LOOP_CLIENTS = 8
_HEALTH_TIMEOUT_SECONDS = 5
_MAX_MEMORY_RATIO = 1.05


class LoadGenerator:
    """Sends Identify calls, alternating between video and silhouettes."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        seeds = clips.ALICE, clips.BOB, clips.DAVE
        self._probes = [
            media
            for seed in seeds
            for media in (clips.render_walk_video(seed), encode_walker_silhouettes(seed))
        ]
        self._probe_indices = itertools.cycle(range(len(self._probes)))
        self._expected: list[object] = []
        self.outcomes = Counter[str]()
        self.failures: list[str] = []
        self.max_health_seconds = 0.0

    async def record_expected(self) -> None:
        """Enroll two subjects, and record the idle server's responses as the expected ones."""
        for seed in (clips.ALICE, clips.BOB):
            await self._client.enroll(str(seed), clips.render_walk_video(seed))
        self._expected = [await self._identify_probe(index) for index in range(len(self._probes))]

    async def measure_capacity(self, seconds: float) -> float:
        """Return the closed-loop throughput in calls per second, with more clients than workers."""
        started = time.monotonic()

        async def run_client() -> None:
            while time.monotonic() < started + seconds:
                await self._send_call()

        await asyncio.gather(*(run_client() for _ in range(_CLOSED_LOOP_CLIENTS)))
        return self.outcomes.pop("answered") / (time.monotonic() - started)

    async def offer_load(self, calls_per_second: float, seconds: float) -> None:
        """Generate open-loop load: calls start on schedule, regardless of earlier calls."""
        started = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._check_health(deadline=started + seconds))
            for index in range(int(calls_per_second * seconds)):
                await asyncio.sleep(started + index / calls_per_second - time.monotonic())
                tasks.create_task(self._send_call())

    async def _identify_probe(self, index: int) -> object:
        return (await self._client.identify(self._probes[index])).tracks

    async def _send_call(self) -> None:
        index = next(self._probe_indices)
        try:
            if await self._identify_probe(index) != self._expected[index]:
                self.failures.append(f"probe {index} has a different result under load")
            self.outcomes["answered"] += 1
        except GaitwayError as error:
            self.outcomes[f"refused as {error.reason}"] += 1
            if error.reason is not Reason.OVERLOADED or not error.retry_delay:
                self.failures.append(f"{error.reason}: {error}")

    async def _check_health(self, deadline: float) -> None:
        while (started := time.monotonic()) < deadline:
            if not await self._client.is_serving(timeout=_HEALTH_TIMEOUT_SECONDS):
                self.failures.append("the health check reported NOT_SERVING")
            self.max_health_seconds = max(self.max_health_seconds, time.monotonic() - started)
            await asyncio.sleep(1)


async def run_load_test(
    server: RunningServer, seconds: float
) -> tuple[dict[str, object], list[str]]:
    async with AsyncClient(server.address, api_key=server.api_key, retries=0) as client:
        generator = LoadGenerator(client)
        await generator.record_expected()
        await generator.measure_capacity(seconds / 60)  # starts every worker
        capacity = await generator.measure_capacity(seconds / 30)
        with monitor_memory(server, interval_seconds=seconds / 100) as megabytes:
            await generator.offer_load(_LOAD_FACTOR * capacity, seconds)
    early, late = statistics.median(megabytes[20:40]), statistics.median(megabytes[80:100])
    if late > _MAX_MEMORY_RATIO * early:
        generator.failures.append(f"memory grew from {early:.0f} MB to {late:.0f} MB")
    if crash_count := read_metric(server, "gaitway_worker_failures_total"):
        generator.failures.append(f"{crash_count:.0f} workers crashed or hung")
    results = {
        "capacity": f"{capacity:.1f} calls per second",
        "offered": f"{_LOAD_FACTOR * capacity:.1f} calls per second for {seconds:g} s",
        **generator.outcomes,
        "slowest health check": f"{generator.max_health_seconds * 1000:.0f} ms",
        "median memory at 20-40% and 80-100% of the run": f"{early:.0f} MB, {late:.0f} MB",
    }
    return results, generator.failures


def main() -> None:
    quick = create_parser(__doc__).parse_args().quick
    options = "--metrics-port", 0, *(("--max-queue", 6) if quick else ())
    with (
        TemporaryDirectory() as directory,
        run_server_subprocess(Path(directory), *options) as server,
    ):
        report_and_exit(*asyncio.run(run_load_test(server, 15 if quick else 600)))


if __name__ == "__main__":
    main()
