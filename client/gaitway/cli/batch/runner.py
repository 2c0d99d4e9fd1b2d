"""The batch loop: enrolls each item, reports its outcome, and continues after a failure."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import gaitway
from gaitway.cli import output
from gaitway.cli.batch.enrollment import enroll_item
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.cli.session import Session, get_exit_code
from gaitway.cli.terminal import (
    ExitCode,
    create_progress_bar,
    escape_text,
    print_message,
    print_warning,
)

_STATUSES = "enrolled", "already_enrolled", "replaced", "failed"
# Errors that would recur for every remaining item.
_FATAL_ERRORS = (gaitway.AccessError, gaitway.UnavailableError)


@dataclass(frozen=True)
class Outcome:
    """One item's result. `--json` prints these fields."""

    subject_id: str
    path: str
    line: int | None
    status: str
    enrolment: gaitway.Enrolment | None = None
    error: gaitway.GaitwayError | None = None


def enroll_items(session: Session, items: list[EnrollmentItem], jobs: int) -> ExitCode:
    """Enroll `items` with `jobs` concurrent calls.

    Returns the exit code of the fatal error that stopped the run, or else of the first failure.
    """
    outcomes: list[Outcome] = []
    pool = ThreadPoolExecutor(jobs)
    try:
        with create_progress_bar() as progress:
            results = pool.map(partial(_try_enroll_item, session.client), items)
            for outcome in progress.track(results, len(items), description="Enrolling"):
                outcomes.append(outcome)
                _print_outcome(items[len(outcomes) - 1], outcome, session.as_json)
                if isinstance(outcome.error, _FATAL_ERRORS):
                    break
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        _print_summary(outcomes, len(items), session.as_json)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    errors.sort(key=lambda error: not isinstance(error, _FATAL_ERRORS))
    return get_exit_code(errors[0]) if errors else ExitCode.OK


def _try_enroll_item(client: gaitway.Client, item: EnrollmentItem) -> Outcome:
    build_outcome = partial(Outcome, item.subject_id, item.path, item.line)
    if item.fault:
        return build_outcome("failed", error=item.fault)
    try:
        return build_outcome(*enroll_item(client, item))
    except gaitway.GaitwayError as error:
        return build_outcome("failed", error=error)


def _print_outcome(item: EnrollmentItem, outcome: Outcome, as_json: bool) -> None:
    label = f"{item.line_prefix}{item.subject_id}, {item.path}"
    if error := outcome.error:
        print_warning(escape_text(f"Not enrolled: {label}: {error}"), style="red")
        if error.tracks:
            print_warning(output.format_track_choices(error))
    elif enrollment := outcome.enrolment:
        if not as_json:
            status = output.format_enum_name(outcome.status).capitalize()
            print_message(f"{status}: {label} (template {enrollment.template.template_id})")
        for warning in enrollment.warnings:
            print_warning(escape_text(f"Check {label}: {warning.message}"))


def _print_summary(outcomes: list[Outcome], item_count: int, as_json: bool) -> None:
    status_counts = Counter(outcome.status for outcome in outcomes)
    counts = {status: status_counts[status] for status in _STATUSES}
    counts["left"] = item_count - len(outcomes)
    if as_json:
        output.print_json({**counts, "walks": outcomes})
    elif item_count > 1:
        print_message(
            ", ".join(f"{n} {output.format_enum_name(name)}" for name, n in counts.items() if n)
            + "."
        )
    if counts["left"] and item_count > 1:
        print_warning("Stopped early. Run the same command again to resume.")
