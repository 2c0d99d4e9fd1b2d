"""Formatting of results as JSON, tables and messages."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from rich.console import Console

import gaitway
from gaitway.cli.terminal import (
    build_text_table,
    console,
    escape_text,
    print_message,
    print_warning,
)

type Columns[Item] = Mapping[str, Callable[[Item], object]]

_DEFAULT_ROW_LIMIT = 1000
_UNWRAPPED_WIDTH = 100_000
_LIMIT_EXPLANATIONS = {
    "UNCALIBRATED": "the bundle has no calibration",
    "SCORE": "the pair is not similar enough",
    "GAIT_SUPPORT": "appearance is similar, and gait does not support it",
    "COHORT": "the score does not stand out from the other subjects' scores",
    "DISTINCTIVENESS": "the sample carries little identity information; "
    "check the image for distortion, and the masks",
    "OCCLUSION": "too little of the body is visible in both samples",
}


def print_json(value: object) -> None:
    """Print `value` as one line of ASCII JSON, which no terminal or encoding can alter."""
    print(json.dumps(value, default=_convert_to_json), flush=True)


def _convert_to_json(value: Any) -> object:
    if is_dataclass(value):
        return vars(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, gaitway.GaitwayError):
        return vars(value) | {"code": value.code.name}
    return str(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table: wrapped to fit a terminal, or with one line per row in a pipe or file."""
    target_console = console
    if not sys.stdout.isatty():
        target_console = Console(markup=False, emoji=False, highlight=False, width=_UNWRAPPED_WIDTH)
    target_console.print(
        build_text_table(headings, ([format_cell(value) for value in row] for row in rows))
    )


def print_list[Item](
    items: Iterable[Item], columns: Columns[Item], limit: int | None, as_json: bool
) -> None:
    """Print at most `limit` items. None means all in JSON, and _DEFAULT_ROW_LIMIT in a table."""
    if as_json:
        print_json(list(islice(items, limit)))
        return
    row_limit = limit or _DEFAULT_ROW_LIMIT
    loaded_items = list(islice(items, row_limit + 1))
    rows = ([get_value(item) for get_value in columns.values()] for item in loaded_items)
    print_table(list(columns), islice(rows, row_limit))
    if len(loaded_items) > row_limit:
        print_warning(f"Showing the first {row_limit}. For more, use --limit or --json.")


def print_item[Item](item: Item, columns: Columns[Item], as_json: bool) -> None:
    """Print one item as JSON, or with one line for each column."""
    if as_json:
        print_json(item)
        return
    width = max(map(len, columns))
    for heading, get_value in columns.items():
        print_message(f"{heading:<{width}}  {format_cell(get_value(item))}")


def print_status(message: str, fields: Mapping[str, str], as_json: bool) -> None:
    """Print `fields` as JSON, or else `message`."""
    if as_json:
        print_json(fields)
    else:
        print_message(message)


def format_cell(value: object) -> str:
    """Format a value for a table cell. An empty value is shown as `-`."""
    if value is None or value in ("", (), {}):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, dict):
        return ", ".join(f"{key}={text}" for key, text in value.items())
    if isinstance(value, gaitway.Occlusion):
        is_occluded = value.kind not in ("NONE", "UNSPECIFIED")
        return f"{format_enum_name(value.kind)}, {value.hidden:.0%}" if is_occluded else "-"
    return str(value)


def format_enum_name(name: str) -> str:
    """Format an enum member name as lowercase words: TOO_SHORT becomes "too short"."""
    return name.lower().replace("_", " ")


def format_time_span(track: gaitway.Track) -> str:
    """Format a track's start and end times in seconds."""
    return f"{track.start_seconds:.1f}-{track.end_seconds:.1f} s"


def print_refusals(tracks: Iterable[gaitway.Track]) -> None:
    """Print each distinct refusal message to standard error, with the ids of its tracks."""
    _print_by_message((track, track.refusal.message) for track in tracks if track.refusal)


def print_decision_limits(results: Iterable[tuple[gaitway.Track, gaitway.Decision | None]]) -> None:
    """Print to standard error which condition prevented each track's match."""
    _print_by_message(
        (track, f"limited by {format_enum_name(decision.limited_by)}: {explanation}.")
        for track, decision in results
        if decision and (explanation := _LIMIT_EXPLANATIONS.get(decision.limited_by))
    )


def _print_by_message(messages: Iterable[tuple[gaitway.Track, str]]) -> None:
    track_ids: dict[str, list[str]] = {}
    for track, message in messages:
        track_ids.setdefault(message, []).append(str(track.track_id))
    for message, ids in track_ids.items():
        print_warning(f"Track {', '.join(ids)}: {message}")


def print_decision_notes(decisions: Iterable[gaitway.Decision | None]) -> None:
    """Print each distinct decision note to standard error."""
    for note in dict.fromkeys(decision.note for decision in decisions if decision):
        if note:
            print_warning(f"Note: {note}")


def format_track_choices(error: gaitway.GaitwayError) -> str:
    """Format an error's tracks, one per line, with the option that selects each usable one."""
    lines = []
    for track in error.tracks:
        label = f"track {track.track_id}" if track.refusal else f"--track {track.track_id}"
        position = "".join(
            f", at x={box.left + box.width / 2:.0f} y={box.top + box.height / 2:.0f} "
            f"at {box.seconds:.1f} s"
            for box in track.boxes[:1]
        )
        refusal = f", {format_enum_name(track.refusal.reason)}" if track.refusal else ""
        lines.append(escape_text(f"  {label}: {format_time_span(track)}{position}{refusal}"))
    return "\n".join(lines)
