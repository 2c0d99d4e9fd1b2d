"""The connection options, client and error handling that the client commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Concatenate, NoReturn

import typer

import gaitway
from gaitway.cli import output
from gaitway.cli.terminal import ExitCode, escape_text, exit_with_error, print_warning

type Command = Callable[Concatenate[Session, ...], None]

_EXIT_CODES = {
    gaitway.InvalidRequestError: ExitCode.BAD_INPUT,
    gaitway.MediaError: ExitCode.UNUSABLE_MEDIA,
    gaitway.NotFoundError: ExitCode.NOT_FOUND,
    gaitway.AccessError: ExitCode.DENIED,
    gaitway.UnavailableError: ExitCode.UNAVAILABLE,
    gaitway.DeadlineError: ExitCode.UNAVAILABLE,
}


@dataclass(frozen=True)
class Session:
    """A command's client and output format."""

    client: gaitway.Client
    as_json: bool


def _create_option(name: str, metavar: str | None, help_text: str) -> Any:
    return typer.Option(
        f"--{name}",
        envvar=f"GAITWAY_{name.upper().replace('-', '_')}",
        metavar=metavar,
        help=help_text,
        show_default=False,
        rich_help_panel="Connection",
    )


def _open_session(
    *,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    server: Annotated[
        str | None,
        _create_option(
            "server", "HOST:PORT", "Or replicas, with commas. Default: localhost:50051."
        ),
    ] = None,
    api_key: Annotated[
        str | None,
        _create_option("api-key", "KEY", "Prefer the variable: others can see arguments."),
    ] = None,
    ca_cert: Annotated[
        Path | None, _create_option("ca-cert", "FILE", "The server's certificate, or its CA's.")
    ] = None,
    client_cert: Annotated[
        Path | None, _create_option("client-cert", "FILE", "Your certificate, for mutual TLS.")
    ] = None,
    client_key: Annotated[
        Path | None, _create_option("client-key", "FILE", "Its private key.")
    ] = None,
    server_name: Annotated[
        str | None, _create_option("server-name", "NAME", "The name in the server's certificate.")
    ] = None,
    plaintext: Annotated[
        bool, _create_option("plaintext", None, "Disable TLS to remote hosts. Exposes the key.")
    ] = False,
    timeout: Annotated[
        float | None,
        _create_option("timeout", "SECONDS", "For each call. Default: 900 with media."),
    ] = None,
) -> Session:
    tls = gaitway.Tls(ca_cert, client_cert, client_key, server_name)
    client = gaitway.Client(
        server,
        api_key=api_key,
        tls=None if tls == gaitway.Tls() else tls,
        allow_plaintext=plaintext,
        timeout=timeout,
    )
    return Session(client, as_json)


def create_app(help_text: str | None = None) -> typer.Typer:
    """Create the Typer app of one command or command group."""
    return typer.Typer(
        help=help_text,
        add_completion=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def register_command(app: typer.Typer, name: str) -> Callable[[Command], Command]:
    """Return a decorator that registers a command and passes the shared options as a Session."""

    def register_function(function: Command) -> Command:
        shared_parameters = inspect.signature(_open_session).parameters
        _, *command_parameters = inspect.signature(function).parameters.values()

        def run_command(**arguments: Any) -> None:
            settings = {option: arguments.pop(option) for option in shared_parameters}
            try:
                session = _open_session(**settings)
                with session.client:
                    function(session, **arguments)
            except gaitway.GaitwayError as error:
                _report_error(error, settings["as_json"])

        parameters = [*command_parameters, *shared_parameters.values()]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {p.name: p.annotation for p in parameters}
        app.command(
            name, help=inspect.getdoc(function), context_settings=app.info.context_settings
        )(run_command)
        return function

    return register_function


def get_exit_code(error: gaitway.GaitwayError) -> ExitCode:
    """Return the exit code for the class of `error`."""
    codes = (code for error_type, code in _EXIT_CODES.items() if isinstance(error, error_type))
    return next(codes, ExitCode.FAILED)


def _report_error(error: gaitway.GaitwayError, as_json: bool) -> NoReturn:
    if as_json:
        output.print_json({"error": error})
    elif error.tracks:
        print_warning(output.format_track_choices(error))
    code = get_exit_code(error)
    request_id_suffix = f" Request id: {error.request_id}" if code is ExitCode.FAILED else ""
    exit_with_error(escape_text(f"{error}{request_id_suffix}"), code)
