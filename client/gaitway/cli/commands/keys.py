"""`gaitway keys`."""

from typing import Annotated

import typer

from gaitway import ApiKey
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import escape_text, print_message, print_warning

app = create_app("Create, list and revoke API keys.")

_COLUMNS: output.Columns[ApiKey] = {
    "Key": lambda key: key.key_id,
    "Name": lambda key: key.name,
    "Operations": lambda key: ", ".join(key.operations).lower(),
    "Galleries": lambda key: key.galleries or "(all)",
    "Created": lambda key: key.create_time,
    "Revoked": lambda key: key.revoke_time,
}


@register_command(app, "create")
def create_key(
    session: Session,
    name: Annotated[str, typer.Argument(metavar="NAME", help='A label, such as "front door".')],
    allow: Annotated[
        list[str],
        typer.Option(
            metavar="OPERATIONS",
            help="Comma-separated: enroll, verify, identify, embed, read, delete, audit, admin.",
        ),
    ],
    galleries: Annotated[
        list[str] | None,
        typer.Option("--gallery", "-g", metavar="NAME", help="Only this gallery. Repeatable."),
    ] = None,
) -> None:
    """Create an API key and print its secret, which cannot be retrieved later."""
    operations = options.split_names(" ".join(allow)) or []
    new_key = session.client.create_api_key(name, operations, galleries=galleries or ())
    for gallery in new_key.key.galleries:
        if "," in gallery:
            print_warning(
                escape_text(f"Note: {gallery!r} is one gallery. For several, repeat --gallery.")
            )
    if session.as_json:
        output.print_json(new_key)
    else:
        print_warning(
            escape_text(f"Created key {new_key.key.key_id}. Save its secret: it is shown once.")
        )
        print_message(new_key.secret)


@register_command(app, "list")
def list_keys(session: Session, limit: options.Limit = None) -> None:
    """List the keys, revoked ones included."""
    output.print_list(session.client.list_api_keys(), _COLUMNS, limit, session.as_json)


@register_command(app, "revoke")
def revoke_key(
    session: Session,
    key_id: Annotated[str, typer.Argument(metavar="ID", help="As `gaitway keys list` shows it.")],
) -> None:
    """Revoke an API key, with effect from the next call."""
    session.client.revoke_api_key(key_id)
    output.print_status(f"Revoked {key_id}.", {"revoked": key_id}, session.as_json)
