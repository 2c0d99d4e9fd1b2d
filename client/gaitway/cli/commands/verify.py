"""`gaitway verify`."""

from typing import Annotated

import typer

from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import ExitCode, print_message, show_spinner
from gaitway.defaults import DEFAULT_GALLERY

app = create_app()


@register_command(app, "verify")
def verify_subject(
    session: Session,
    subject: options.Subject,
    path: options.MediaPath,
    gallery: options.Gallery = DEFAULT_GALLERY,
    track: options.TrackId = None,
    error_rate: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            parser=options.parse_rate,
            help="The target false match rate (FMR). Default: 0.1%.",
        ),
    ] = None,
    modalities: options.Modalities = None,
    fps: options.Fps = None,
    pixel_aspect: options.PixelAspect = None,
    rotation: options.Rotation = None,
    silhouettes: options.AreSilhouettes = False,
) -> None:
    """Compare a probe with one subject (1:1). Exits with 0 for a match, and 1 for a non-match."""
    media = options.resolve_media_argument(path, silhouettes)
    with show_spinner(f"Verifying {path}"):
        result = session.client.verify(
            subject,
            media,
            gallery=gallery,
            track_id=track,
            error_rate=error_rate,
            modalities=options.split_names(modalities),
            fps=fps,
            pixel_aspect_ratio=pixel_aspect,
            rotation=rotation,
        )
    if session.as_json:
        output.print_json(result)
    else:
        if result.is_match:
            print_message(f"Match: {subject}", style="bold green")
        else:
            print_message(f"No match: {subject}", style="bold")
        cells = {
            "Track": result.track.track_id,
            "Time": output.format_time_span(result.track),
            "Score": result.score,
            "Threshold": result.decision.threshold,
            "Gait": result.candidate.gait_score,
            "RGB": result.candidate.rgb_score,
            "Occlusion": result.track.occlusion,
        }
        output.print_table(list(cells), [list(cells.values())])
        output.print_decision_limits([(result.track, result.decision)])
        output.print_decision_notes([result.decision])
    raise typer.Exit(ExitCode.OK if result.is_match else ExitCode.NO_MATCH)
