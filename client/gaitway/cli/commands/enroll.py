"""`gaitway enroll`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gaitway import InvalidRequestError
from gaitway.cli import options, output
from gaitway.cli.batch.csv_source import read_csv_items
from gaitway.cli.batch.directory_source import find_directory_items
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.cli.batch.runner import enroll_items
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import ExitCode, print_warning
from gaitway.cli.times import parse_time
from gaitway.defaults import DEFAULT_GALLERY
from gaitway.sdk.connection import translate_input_errors

app = create_app()


@register_command(app, "enroll")
def enroll_subjects(
    session: Session,
    subject: Annotated[
        str | None, typer.Argument(metavar="SUBJECT", help="The subject id.")
    ] = None,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Videos, or directories or zips of frames."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="DIRECTORY|CSV",
            help="A directory with one subdirectory per subject, or a CSV of subject and path.",
        ),
    ] = None,
    gallery: options.Gallery = DEFAULT_GALLERY,
    track: options.TrackId = None,
    fps: options.Fps = None,
    pixel_aspect: options.PixelAspect = None,
    rotation: options.Rotation = None,
    silhouettes: options.AreSilhouettes = False,
    consent: Annotated[
        str, typer.Option(metavar="TEXT", help="A reference to the consent record.")
    ] = "",
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="The expiry: 2031-12-31, or 90d.")
    ] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Metadata to store. Repeatable.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The CSV's encoding, such as cp1251.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="With --from, also re-enroll erased sequences.")
    ] = False,
    replaces: Annotated[
        bool, typer.Option("--replace", help="Atomically store changed attributes.")
    ] = False,
    jobs: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Concurrent calls.")] = 1,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be enrolled, and send nothing.")
    ] = False,
) -> None:
    """Enroll one subject's gait sequences, or many subjects' with --from.

    Sequences that are already enrolled are skipped, so run the command again to resume.
    """
    defaults = EnrollmentItem(
        subject_id=subject or "",
        path="",
        gallery=gallery,
        track_id=track,
        pixel_aspect_ratio=pixel_aspect,
        rotation=rotation,
        are_silhouettes=silhouettes,
        consent_reference=consent,
        expire_time=None if expires is None else parse_time(expires),
        metadata=dict(map(_parse_metadata_option, metadata or ())),
        again=again or source is None,
        replaces=replaces,
    )
    if source is None and paths:
        items = [replace(defaults, path=path) for path in paths]
    elif source is not None and subject is None:
        items = _load_items(source, defaults, encoding)
    else:
        raise InvalidRequestError("Give a SUBJECT and a PATH, or else --from a directory or a CSV.")
    items = _apply_fps(items, fps)
    raise typer.Exit(
        _print_dry_run(items, session) if dry_run else enroll_items(session, items, jobs)
    )


def _apply_fps(items: list[EnrollmentItem], fps: float | None) -> list[EnrollmentItem]:
    """Apply --fps to items without a frame rate. In a run with image sequences, skip videos."""
    if fps is None:
        return items
    are_sequences = [item.is_image_sequence for item in items]
    is_mixed = len(set(are_sequences)) > 1
    if is_mixed:
        print_warning(
            "Note: --fps applies to the directories and archives. Videos keep their own rate."
        )
    return [
        replace(item, fps=fps) if item.fps is None and (is_sequence or not is_mixed) else item
        for item, is_sequence in zip(items, are_sequences, strict=True)
    ]


def _parse_metadata_option(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise InvalidRequestError(f"--metadata {text!r} has no value. Give it as KEY=VALUE.")
    return key, value


def _load_items(
    source: Path, defaults: EnrollmentItem, encoding: str | None
) -> list[EnrollmentItem]:
    with translate_input_errors():
        if source.is_dir():
            items = list(find_directory_items(source, defaults))
        else:
            items = list(read_csv_items(source, defaults, encoding))
    if not items:
        raise InvalidRequestError(
            f"There are no subjects in {source}. Give a directory with a subdirectory for each "
            "subject, or a CSV with a row for each sequence."
        )
    return items


def _print_dry_run(items: list[EnrollmentItem], session: Session) -> ExitCode:
    missing_error = InvalidRequestError("There is no such file or directory.")
    items = [
        item if item.fault or os.path.exists(item.path) else replace(item, fault=missing_error)  # noqa: PTH110
        for item in items
    ]
    columns: output.Columns[EnrollmentItem] = {
        "Subject": lambda item: item.subject_id,
        "Path": lambda item: item.path,
        "Gallery": lambda item: item.gallery,
        "Consent": lambda item: item.consent_reference,
        "Expires": lambda item: item.expire_time,
        "Metadata": lambda item: item.metadata,
        "Error": lambda item: item.fault and f"{item.line_prefix}{item.fault}",
    }
    output.print_list(items, columns, len(items), session.as_json)
    return ExitCode.BAD_INPUT if any(item.fault for item in items) else ExitCode.OK
