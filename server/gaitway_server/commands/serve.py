"""`gaitway serve`. Its options are generated from the settings."""

import asyncio
import os
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from gaitway.cli.terminal import exit_on_errors
from gaitway_models.errors import UserError
from gaitway_server.settings import Limits, Settings, get_variable_name, read_settings

# Read by libraries at import: no busy-waiting threads, and no output outside the log format.
_LIBRARY_DEFAULTS = {
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "GRPC_VERBOSITY": "NONE",
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
}
# Secrets have no option, since other users of the machine can read a command line.
_ENVIRONMENT_ONLY = {"api_key"}

# Rich's help panels would truncate the longer option names.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def serve(**options: object) -> None:
    """Start the server. GAITWAY_API_KEY sets its first admin key."""
    for name, value in _LIBRARY_DEFAULTS.items():
        os.environ.setdefault(name, value)
    with exit_on_errors(UserError):
        settings = read_settings(**{k: value for k, value in options.items() if value is not None})
        from gaitway_server.server import run_server

        asyncio.run(run_server(settings))


def _get_metavar(name: str, field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return "|".join(get_args(field.annotation))
    return "N" if name in Limits.model_fields else name.rpartition("_")[2].upper()


def _create_parameter(name: str, field: FieldInfo) -> Parameter:
    """Return the option for a setting. It is None if omitted, and Settings validates it."""
    default = field.get_default(call_default_factory=True)
    default_text = "" if default in (None, "", False) else f" Default: {default}."
    option = typer.Option(
        help=f"{field.description}{default_text} {get_variable_name(name)}",
        metavar=None if field.annotation is bool else _get_metavar(name, field),
        show_default=False,
    )
    value_type: Any = bool | None if field.annotation is bool else str | None
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option]
    )


_parameters = [
    _create_parameter(name, Settings.model_fields[name])
    for name in sorted(Settings.model_fields, key=Limits.model_fields.__contains__)
    if name not in _ENVIRONMENT_ONLY
]
serve.__signature__ = Signature(_parameters)  # type: ignore[attr-defined]
serve.__annotations__ = {parameter.name: parameter.annotation for parameter in _parameters}
app.command()(serve)
