"""`gaitway identify`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from gaitway import IdentifiedTrack
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import ExitCode, show_spinner
from gaitway.defaults import DEFAULT_GALLERY, DEFAULT_TOP_K

app = create_app()

_HEADINGS = "Track", "Time", "Result", "Occlusion", "Candidate", "Score", "Gait", "RGB"


@register_command(app, "identify")
def identify_tracks(
    session: Session,
    path: options.MediaPath,
    gallery: options.Gallery = DEFAULT_GALLERY,
    top: Annotated[
        int, typer.Option(metavar="K", help="Candidates for each track.")
    ] = DEFAULT_TOP_K,
    error_rate: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            parser=options.parse_rate,
            help="The target false positive identification rate (FPIR). Default: 1%.",
        ),
    ] = None,
    modalities: options.Modalities = None,
    fps: options.Fps = None,
    pixel_aspect: options.PixelAspect = None,
    rotation: options.Rotation = None,
    silhouettes: options.AreSilhouettes = False,
) -> None:
    """Search a gallery for each track (1:N). Exits with 0 if any matches, and 1 if none does."""
    media = options.resolve_media_argument(path, silhouettes)
    with show_spinner(f"Identifying {path}"):
        result = session.client.identify(
            media,
            gallery=gallery,
            top_k=top,
            error_rate=error_rate,
            modalities=options.split_names(modalities),
            fps=fps,
            pixel_aspect_ratio=pixel_aspect,
            rotation=rotation,
        )
    tracks = result.tracks
    if session.as_json:
        output.print_json(result)
    else:
        output.print_table(_HEADINGS, (row for track in tracks for row in _format_rows(track)))
        output.print_refusals(tracks)
        output.print_decision_limits((track, track.decision) for track in tracks)
        output.print_decision_notes(track.decision for track in tracks)
    if all(track.refusal for track in tracks):
        raise typer.Exit(ExitCode.UNUSABLE_MEDIA)
    raise typer.Exit(ExitCode.OK if any(track.match for track in tracks) else ExitCode.NO_MATCH)


def _format_rows(track: IdentifiedTrack) -> Iterator[list[object]]:
    """Yield a table row for each candidate. Only the first has the track's own cells."""
    if track.refusal:
        result = f"unusable: {output.format_enum_name(track.refusal.reason)}"
    else:
        result = f"match: {track.match.subject_id}" if track.match else "unknown"
    cells: list[object] = [track.track_id, output.format_time_span(track), result, track.occlusion]
    if not track.candidates:
        yield [*cells, None, None, None, None]
    for candidate in track.candidates:
        scores = candidate.score, candidate.gait_score, candidate.rgb_score
        yield [*cells, candidate.subject_id, *scores]
        cells = [" "] * len(cells)
