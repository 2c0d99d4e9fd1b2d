"""`gaitway inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gaitway import GaitwayError
from gaitway.cli import options
from gaitway.cli.files import write_private_file
from gaitway.cli.terminal import (
    ExitCode,
    escape_text,
    exit_on_errors,
    exit_with_error,
    print_message,
    show_spinner,
)
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_server.settings import read_settings

if TYPE_CHECKING:
    from gaitway_models.media import VideoOverrides
    from gaitway_server.inspection.inspector import InspectionResult, Inspector

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def inspect(
    path: Annotated[
        Path, typer.Argument(exists=True, help="A video, or a directory or zip of frames.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The HTML page to write.")
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER", exists=True, help="A clip to compare it with.")
    ] = None,
    track: Annotated[
        int | None, typer.Option(metavar="N", help="The track to compare. Default: the longest.")
    ] = None,
    against_track: Annotated[
        int | None, typer.Option(metavar="N", help="The track of the --against clip.")
    ] = None,
    fps: options.Fps = None,
    pixel_aspect: options.PixelAspect = None,
    rotation: options.Rotation = None,
    silhouettes: options.AreSilhouettes = False,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the shipped bundle.")
    ] = None,
) -> None:
    """Write an HTML report of a clip's tracks, quality and camera advice. It needs no server."""
    paths = [path, against] if against else [path]
    if against is None and (track, against_track) != (None, None):
        exit_with_error(
            "--track and --against-track choose the tracks to compare. Give --against too."
        )
    with exit_on_errors(UserError, GaitwayError, OSError):
        _check_output_path(out)
        from gaitway_server.inspection import Inspector, compare_tracks, render_page

        overrides = _build_overrides(paths, fps, pixel_aspect, rotation)
        inspector = Inspector(read_settings(**{"bundle": bundle} if bundle else {}))
        results = [
            _inspect_path(inspector, media_path, overrides[media_path], silhouettes)
            for media_path in paths
        ]
        comparison = compare_tracks(inspector, results, (track, against_track)) if against else None
        write_private_file(out, render_page(results, comparison, inspector.bundle).encode())

    for result in results:
        print_message(
            f"{result.name}: {len(result.usable_tracks)} of {len(result.tracks)} tracks usable"
        )
    if comparison:
        verdict = "Match" if comparison.decision.is_match else "No match"
        tracks = "track {} against track {}".format(*comparison.track_ids)
        print_message(f"{verdict}, with a score of {comparison.scores.score:.2f}: {tracks}")
    print_message(f"Open {out} in a browser.")


def _check_output_path(out: Path) -> None:
    if not out.parent.is_dir():
        raise UserError(f"The --out directory {out.parent} does not exist. Create it first.")
    if out.is_file() and out.stat().st_size and out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out} exists, and is not a page. Give --out a name that ends in .html.")


def _build_overrides(
    paths: list[Path], fps: float | None, pixel_aspect_ratio: float | None, rotation: int | None
) -> dict[Path, VideoOverrides]:
    """Return each path's overrides. Beside a sequence of images, a video keeps its frame rate."""
    from gaitway_models.media import VideoOverrides
    from gaitway_server.inspection.inspector import is_image_sequence

    sequences = list(filter(is_image_sequence, paths))
    if sequences == paths and (pixel_aspect_ratio, rotation) != (None, None):
        raise UserError(
            "--pixel-aspect and --rotation apply to a video only. Correct the images themselves."
        )
    return {
        path: VideoOverrides(
            fps if path in sequences or not sequences else None, pixel_aspect_ratio, rotation
        )
        for path in paths
    }


def _inspect_path(
    inspector: Inspector, path: Path, overrides: VideoOverrides, are_silhouettes: bool
) -> InspectionResult:
    try:
        with show_spinner(f"Inspecting {path}"):
            return inspector.inspect_media(path, overrides, are_silhouettes)
    except AcquisitionError as refusal:
        exit_with_error(escape_text(f"{path}: {refusal}"), ExitCode.UNUSABLE_MEDIA)
