"""Crash test: kills the server at random times during writes, and verifies each restart."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Semaphore
from uuid import uuid4

from benchmarks.support.harness import create_parser, report_and_exit
from gaitway import Client, NotFoundError, UnavailableError
from gaitway_server.store import Store, StoreLocation
from gaitway_server.store.maintenance.upgrade import upgrade_bundle
from gaitway_server.subprocess_server import RunningServer
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    run_exact_match_server,
    write_exact_match_bundle,
)
from testing.stores import get_embed_function

_SUBJECT_COUNT = 4
_MAX_WRITES_BEFORE_KILL = 16
_MAX_KILL_DELAY_SECONDS = 0.05


@dataclass
class SubjectState:
    """The expected state of one subject, which one client thread modifies.

    Attributes:
        acknowledged: Request ids of its templates, according to the acknowledged calls.
        pending: The same, if the call that the kill interrupted was committed.
        retry_id: That call's request id, if it was an enrollment.
    """

    seed: int
    rng: random.Random
    acknowledged: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)
    retry_id: str = ""
    template_ids: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def subject_id(self) -> str:
        return f"person {self.seed}"

    def write_until_killed(self, client: Client, completed: Semaphore) -> None:
        try:
            while True:
                self._send_random_write(client)
                completed.release()
        except UnavailableError:
            return

    def verify_state(self, client: Client) -> list[str]:
        """Compare the restarted server with the expected state, and return the discrepancies."""
        try:
            listed = list(client.list_templates(self.subject_id))
        except NotFoundError:
            listed = []
        self.template_ids = {info.metadata["request"]: info.template_id for info in listed}
        stored, failures = set(self.template_ids), []
        if stored not in (self.acknowledged, self.pending) or len(stored) != len(listed):
            failures.append(
                f"{self.subject_id} has {stored}, not {self.acknowledged} or {self.pending}"
            )
        if self.acknowledged != self.pending:
            self.counts[f"interrupted calls {'not ' * (stored == self.acknowledged)}committed"] += 1
        self.acknowledged = stored
        match = client.identify(encode_walker_silhouettes(self.seed)).tracks[0].match
        if (match and match.subject_id) != (self.subject_id if stored else None):
            failures.append(f"{self.subject_id} has {len(stored)} templates, but matches {match}")
        retry_id = self.retry_id
        if retry_id and self._enroll_template(client, retry_id) != (retry_id in stored):
            failures.append(f"the retry of {retry_id} is inconsistent with the database")
        return failures

    def _send_random_write(self, client: Client) -> None:
        self.retry_id, choice = "", self.rng.random()
        if not self.acknowledged or choice < 0.6:
            self._enroll_template(client, uuid4().hex)
            return
        if choice < 0.8:
            request_id = self.rng.choice(sorted(self.acknowledged))
            self.pending = self.acknowledged - {request_id}
            client.delete_template(self.template_ids[request_id])
        else:
            self.pending = set()
            client.delete_subject(self.subject_id)
        self.acknowledged = self.pending
        self.counts["acknowledged deletions"] += 1

    def _enroll_template(self, client: Client, request_id: str) -> bool:
        """Enroll with `request_id`, and return whether it was already enrolled."""
        self.retry_id, self.pending = request_id, self.acknowledged | {request_id}
        options = {"request_id": request_id, "metadata": {"request": request_id}}
        response = client.enroll(self.subject_id, encode_walker_silhouettes(self.seed), **options)
        self.acknowledged = self.pending
        self.template_ids[request_id] = response.template.template_id
        self.counts["acknowledged enrollments"] += 1
        return response.already_enrolled


def run_crash_test(
    directory: Path, kills: int, seed: int = 0
) -> tuple[dict[str, object], list[str]]:
    """Kill the server `kills` times, and return the counters and the list of failures."""
    rng = random.Random(seed)
    subjects = [SubjectState(i + 1, random.Random(rng.random())) for i in range(_SUBJECT_COUNT)]
    failures = []
    for start_index in range(kills + 1):
        with run_exact_match_server(directory) as server, connect_client(server) as client:
            if not start_index:
                client.enroll("bystander", encode_walker_silhouettes(0))
            for subject in subjects:
                failures += subject.verify_state(client)
            expected_count = 1 + sum(len(subject.acknowledged) for subject in subjects)
            if (reported_count := client.get_gallery().template_count) != expected_count:
                failures.append(
                    f"the gallery counts {reported_count} templates, not {expected_count}"
                )
            if start_index == kills:
                break
            _kill_during_writes(server, client, subjects, rng)
    if (readable_count := _count_readable_samples(directory)) != expected_count:
        failures.append(f"{readable_count} of {expected_count} samples are readable")
    counts = sum((subject.counts for subject in subjects), Counter[str]())
    return {"kills": kills, **dict(sorted(counts.items()))}, failures


def _kill_during_writes(
    server: RunningServer, client: Client, subjects: list[SubjectState], rng: random.Random
) -> None:
    completed = Semaphore(0)
    with ThreadPoolExecutor(len(subjects)) as executor:
        futures = [
            executor.submit(subject.write_until_killed, client, completed) for subject in subjects
        ]
        for _ in range(rng.randint(0, _MAX_WRITES_BEFORE_KILL)):
            completed.acquire(timeout=10)
        time.sleep(rng.uniform(0, _MAX_KILL_DELAY_SECONDS))
        server.process.kill()
    for future in futures:
        future.result()


def _count_readable_samples(directory: Path) -> int:
    """Count the readable samples by upgrading the bundle, which embeds each of them again."""
    bundle = write_exact_match_bundle(directory / "other bundle", seed=1)
    with Store.open(StoreLocation(directory / "data")) as store:
        return upgrade_bundle(store, bundle, get_embed_function(bundle))


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    with TemporaryDirectory() as directory:
        report_and_exit(*run_crash_test(Path(directory), 3 if arguments.quick else 100))


if __name__ == "__main__":
    main()
