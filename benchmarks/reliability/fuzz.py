"""Fuzz test: sends seeded mutations of synthetic clips. Each must succeed or raise MediaError."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support.harness import create_parser, report_and_exit
from gaitway import GaitwayError, MediaError
from gaitway_server.subprocess_server import RunningServer
from testing.mutations import encode_valid_clips, generate_mutations
from testing.server import connect_client, read_metric, run_exact_match_server

_CALL_TIMEOUT_SECONDS = 120


def run_fuzz_test(server: RunningServer, count: int) -> tuple[dict[str, object], list[str]]:
    """Send `count` mutated clips, and return the outcome counts and the list of failures."""
    outcomes, failures = Counter[str](), []
    valid_clip = next(iter(encode_valid_clips().values()))
    with connect_client(server, timeout=_CALL_TIMEOUT_SECONDS) as client:
        before = client.embed(valid_clip).tracks
        for description, data in generate_mutations(count):
            try:
                client.embed(data)
                outcomes["answered"] += 1
            except MediaError as error:
                outcomes[f"refused as {error.reason}"] += 1
            except GaitwayError as error:
                failures.append(f"{description}: {error.reason}, request {error.request_id}")
        if [track.boxes for track in client.embed(valid_clip).tracks] != [t.boxes for t in before]:
            failures.append("the result for a valid clip changed after the mutations")
    crash_count = int(read_metric(server, "gaitway_worker_failures_total"))
    results = {"mutations": count, **dict(outcomes.most_common()), "crashes and hangs": crash_count}
    return results, failures


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    with (
        TemporaryDirectory() as directory,
        run_exact_match_server(Path(directory), "--metrics-port", 0) as server,
    ):
        results, failures = run_fuzz_test(server, 30 if arguments.quick else 2000)
        report_and_exit(results, failures + [line for line in server.log if '"Fault"' in line])


if __name__ == "__main__":
    main()
