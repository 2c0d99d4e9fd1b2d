"""Arguments and options that several commands take."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

import gaitway
from gaitway.cli.terminal import escape_text


def parse_ratio(text: str) -> float:
    """Parse a ratio that is written as 1.5, 1,5, 3:2 or 3/2."""
    numerator, separator, denominator = text.replace(",", ".").replace("/", ":").partition(":")
    try:
        return float(numerator) / (float(denominator) if separator else 1)
    except ValueError, ZeroDivisionError:
        raise typer.BadParameter(f"{text!r} is not a ratio. Write it as 1.5 or as 3:2.") from None


Gallery = Annotated[
    str,
    typer.Option("--gallery", "-g", envvar="GAITWAY_GALLERY", metavar="NAME", help="The gallery."),
]
Subject = Annotated[str, typer.Argument(metavar="SUBJECT", help="The subject id.")]
MediaPath = Annotated[
    str,
    typer.Argument(
        metavar="PATH",
        help="A video, a directory or zip of frames, a .template file, or - for stdin.",
    ),
]
TrackId = Annotated[
    int | None,
    typer.Option("--track", min=1, metavar="N", help="The track id, if the clip has several."),
]
Fps = Annotated[
    float | None,
    typer.Option(
        "--fps", metavar="RATE", help="The true frame rate. Default: a video's own, or 25."
    ),
]
PixelAspect = Annotated[
    float | None,
    typer.Option(
        "--pixel-aspect",
        metavar="RATIO",
        parser=parse_ratio,
        help="A video's pixel width divided by its height: 2, or 12:11.",
    ),
]
Rotation = Annotated[
    int | None,
    typer.Option(
        "--rotation", metavar="DEGREES", help="Clockwise, to make a video upright: 90, 180 or 270."
    ),
]
AreSilhouettes = Annotated[
    bool, typer.Option("--silhouettes", help="The images or video frames are one person's masks.")
]
Modalities = Annotated[
    str | None,
    typer.Option(
        "--modalities",
        metavar="gait[,rgb]",
        help="The evidence for the decision. Default: gait for verify, gait,rgb for identify.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Limit = Annotated[
    int | None,
    typer.Option("--limit", min=1, metavar="N", help="Default: 1000 rows, or all with --json."),
]


def parse_rate(text: str) -> float:
    """Parse a rate that is written as 0.01 or as 1%."""
    number, percent_sign, suffix = text.strip().partition("%")
    try:
        return float(text if suffix else number) / (100 if percent_sign else 1)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a rate. Write it as 0.01 or as 1%.") from None


def split_names(text: str | None) -> list[str] | None:
    """Split a list of names at commas and spaces."""
    return None if text is None else text.replace(",", " ").split()


def resolve_media_argument(path: str, are_silhouettes: bool) -> gaitway.Media:
    """Return the media for a PATH argument, where `-` means standard input."""
    source = sys.stdin.buffer if path == "-" else path
    return gaitway.Silhouettes(source) if are_silhouettes else source


def confirm_erasure(question: str, yes: bool, *, require_yes: bool = False) -> None:
    """Ask `question` on a terminal, and raise InvalidRequestError unless it is confirmed.

    Args:
        yes: The value of --yes, which skips the question.
        require_yes: Whether to raise, instead of proceeding, without a terminal.
    """
    if yes:
        return
    if sys.stdin and sys.stdin.isatty():
        with suppress(typer.Abort):
            if typer.confirm(escape_text(f"{question} This cannot be undone."), err=True):
                return
    elif not require_yes:
        return
    raise gaitway.InvalidRequestError("Nothing was erased. To erase without asking, add --yes.")
