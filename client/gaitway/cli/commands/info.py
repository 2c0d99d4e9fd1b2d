"""`gaitway info`."""

from gaitway import ServerInfo
from gaitway.cli import output
from gaitway.cli.session import Session, create_app, register_command
from gaitway.cli.terminal import print_message

app = create_app()

_COLUMNS: output.Columns[ServerInfo] = {
    "Version": lambda info: info.version,
    "Bundle": lambda info: f"{info.bundle.name} ({info.bundle.bundle_id})",
    "Description": lambda info: info.bundle.description,
    "Trained on": lambda info: info.bundle.training_data,
    "Terms": lambda info: info.bundle.terms,
    "Calibrated": lambda info: info.bundle.calibrated,
}


@register_command(app, "info")
def show_server_info(session: Session) -> None:
    """Show the server's version, bundle, devices and limits."""
    server_info = session.client.get_server_info()
    output.print_item(server_info, _COLUMNS, session.as_json)
    if not session.as_json:
        print_message("")
        output.print_table(["Model", "Device"], server_info.devices.items())
        print_message("")
        limits = ((name, f"{value:,.12g}") for name, value in server_info.limits.items())
        output.print_table(["Limit", "Value"], limits)
