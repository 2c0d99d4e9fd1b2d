"""`gaitway galleries`."""

from typing import Annotated

import typer

from gaitway import Gallery
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import show_spinner
from gaitway.defaults import DEFAULT_GALLERY

app = create_app("List, show and erase galleries.")


_COLUMNS: output.Columns[Gallery] = {
    "Gallery": lambda gallery: gallery.name,
    "Subjects": lambda gallery: gallery.subject_count,
    "Templates": lambda gallery: gallery.template_count,
    "Created": lambda gallery: gallery.create_time,
}


@register_command(app, "list")
def list_galleries(session: Session, limit: options.Limit = None) -> None:
    """List the galleries that the API key may access."""
    output.print_list(session.client.list_galleries(), _COLUMNS, limit, session.as_json)


@register_command(app, "show")
def show_gallery(
    session: Session,
    name: Annotated[
        str, typer.Argument(metavar="NAME", envvar="GAITWAY_GALLERY", help="The gallery's name.")
    ] = DEFAULT_GALLERY,
) -> None:
    """Describe a gallery."""
    output.print_item(session.client.get_gallery(name), _COLUMNS, session.as_json)


@register_command(app, "delete")
def delete_gallery(
    session: Session,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The gallery's name.")],
    yes: options.Yes = False,
) -> None:
    """Erase a gallery and all its subjects. This cannot be undone."""
    options.confirm_erasure(f"Erase {name} and all its subjects?", yes, require_yes=True)
    with show_spinner(f"Erasing {name}"):
        session.client.delete_gallery(name)
    output.print_status(f"Erased the gallery {name}.", {"deleted": name}, session.as_json)
