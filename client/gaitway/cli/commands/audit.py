"""`gaitway audit`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from gaitway import AuditEvent
from gaitway.cli import options, output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.times import parse_time

app = create_app()

_COLUMNS: output.Columns[AuditEvent] = {
    "Time": lambda event: event.time,
    "Key": lambda event: event.key_id,
    "Action": lambda event: event.action,
    "Gallery": lambda event: event.gallery,
    "Pseudonyms": lambda event: event.pseudonyms,
    "Outcome": lambda event: event.outcome,
}


@register_command(app, "audit")
def list_audit_events(
    session: Session,
    gallery: Annotated[
        str, typer.Option("--gallery", "-g", metavar="NAME", help="Only this gallery's events.")
    ] = "",
    key: Annotated[str, typer.Option(metavar="ID", help="Only this key's events.")] = "",
    pseudonym: Annotated[
        str, typer.Option(metavar="TEXT", help="Only one subject's; see `gaitway subjects show`.")
    ] = "",
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A date, or a duration before now: 7d, 12h.")
    ] = None,
    limit: options.Limit = None,
) -> None:
    """Read the audit log, newest first."""
    start = None if since is None else parse_time(since)
    if isinstance(start, timedelta):
        start = datetime.now(UTC) - start
    events = session.client.list_audit_events(
        gallery=gallery, key_id=key, pseudonym=pseudonym, since=start
    )
    output.print_list(events, _COLUMNS, limit, session.as_json)
