"""`gaitway embed`."""

from pathlib import Path
from typing import Annotated

import typer

from gaitway import InvalidRequestError
from gaitway.cli import options, output
from gaitway.cli.files import write_private_file
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import ExitCode, show_spinner
from gaitway.sdk.media import TEMPLATE_SUFFIX

app = create_app()


@register_command(app, "embed")
def embed_clip(
    session: Session,
    path: options.MediaPath,
    out: Annotated[Path, typer.Option(metavar="DIRECTORY", help="The output directory.")] = Path(),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace templates of the same name.")
    ] = False,
    fps: options.Fps = None,
    pixel_aspect: options.PixelAspect = None,
    rotation: options.Rotation = None,
    silhouettes: options.AreSilhouettes = False,
) -> None:
    """Save a template for each track of a clip. Both verify and identify accept it as PATH."""
    with show_spinner(f"Embedding {path}"):
        result = session.client.embed(
            options.resolve_media_argument(path, silhouettes),
            fps=fps,
            pixel_aspect_ratio=pixel_aspect,
            rotation=rotation,
        )
    stem = "stdin" if path == "-" else Path(path).absolute().stem
    files = {
        t.track_id: out / f"{stem}-{t.track_id}{TEMPLATE_SUFFIX}"
        for t in result.tracks
        if t.template
    }
    _save_templates({files[t.track_id]: t.template for t in result.tracks if t.template}, overwrite)
    if session.as_json:
        tracks = [vars(track) | {"template": files.get(track.track_id)} for track in result.tracks]
        output.print_json(vars(result) | {"tracks": tracks})
    else:
        rows = (
            [
                track.track_id,
                output.format_time_span(track),
                track.occlusion,
                files.get(track.track_id),
            ]
            for track in result.tracks
        )
        output.print_table(["Track", "Time", "Occlusion", "Template"], rows)
        output.print_refusals(result.tracks)
    raise typer.Exit(ExitCode.OK if files else ExitCode.UNUSABLE_MEDIA)


def _save_templates(templates: dict[Path, bytes], overwrite: bool) -> None:
    try:
        if not overwrite and (existing := next(filter(Path.exists, templates), None)):
            raise InvalidRequestError(f"{existing} exists. Give another --out, or --overwrite.")
        for path, template in templates.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_private_file(path, template)
    except OSError as error:
        raise InvalidRequestError(f"Cannot save the templates: {error}.") from error
