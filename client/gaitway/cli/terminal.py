"""Terminal output for all commands. Text is never interpreted as markup or escape sequences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import NoReturn

import typer
from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column, Table

console = Console(markup=False, emoji=False, highlight=False)
error_console = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, line separators, bidirectional overrides, and lone surrogates.
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class ExitCode(IntEnum):
    """A command's exit status. NO_MATCH is the only failure that is a recognition decision."""

    OK = 0
    NO_MATCH = 1
    BAD_INPUT = 2
    UNUSABLE_MEDIA = 3
    NOT_FOUND = 4
    DENIED = 5
    UNAVAILABLE = 6
    FAILED = 7


def escape_text(text: object) -> str:
    """Return `text` as one line, with control characters escaped, as in `\\x1b`."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def print_message(message: object, style: str | None = None) -> None:
    """Print a result to standard output, on one line."""
    console.print(escape_text(message), style=style, soft_wrap=True)


def print_warning(message: object, style: str = "yellow") -> None:
    """Print a message, which may have several lines, to standard error."""
    lines = map(escape_text, str(message).split("\n"))
    error_console.print("\n".join(lines), style=style, soft_wrap=True)


def exit_with_error(message: object, code: ExitCode = ExitCode.BAD_INPUT) -> NoReturn:
    """Print `message` as an error, and exit with `code`."""
    print_warning(f"Error: {message}", style="red")
    raise typer.Exit(code)


@contextmanager
def exit_on_errors(*exception_types: type[BaseException]) -> Iterator[None]:
    """Exit with the message, and no traceback, if one of `exception_types` is raised."""
    try:
        yield
    except exception_types as error:
        exit_with_error(error)


def build_text_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Build a table of plain-text cells, which are wrapped instead of truncated."""
    columns = (Column(heading, overflow="fold") for heading in headings)
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        result.add_row(*map(escape_text, row))
    return result


def create_progress_bar() -> Progress:
    """Create a progress bar on standard error, disabled if that is not a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=error_console,
        transient=True,
        redirect_stdout=console.is_terminal,
        disable=not error_console.is_terminal,
    )


@contextmanager
def show_spinner(description: str) -> Iterator[None]:
    """Show a spinner and the elapsed time on standard error while the block runs."""
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(
        *columns,
        console=error_console,
        transient=True,
        redirect_stdout=False,
        disable=not error_console.is_terminal,
    ) as progress:
        progress.add_task(escape_text(description), total=None)
        yield
