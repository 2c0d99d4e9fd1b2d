"""`gaitway health`."""

import typer

from gaitway.cli import output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import ExitCode

app = create_app()


@register_command(app, "health")
def check_health(session: Session) -> None:
    """Check whether the server is serving. Needs no key. Exits with 0 if it is, or else with 6."""
    is_serving = session.client.is_serving()
    status = "SERVING" if is_serving else "NOT_SERVING"
    output.print_status(
        f"{output.format_enum_name(status).capitalize()}.", {"status": status}, session.as_json
    )
    raise typer.Exit(ExitCode.OK if is_serving else ExitCode.UNAVAILABLE)
