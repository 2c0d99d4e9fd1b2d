"""The entry point. A command's module is imported only when that command runs."""

import os
import sys
import traceback
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, NamedTuple

import typer

from gaitway.cli.terminal import ExitCode, print_message, print_warning

_COMMAND_ORDER_HINT = "Put the command first, and its options after it."


class CommandGroup(NamedTuple):
    """The commands of one package. Each is a module that exposes `app: typer.Typer`."""

    title: str
    package: str
    extra: str | None
    summaries: dict[str, str]


COMMAND_GROUPS = (
    CommandGroup(
        "Call a server",
        "gaitway.cli.commands",
        None,
        {
            "enroll": "Enroll a subject's gait sequences.",
            "verify": "Compare a probe with one subject (1:1).",
            "identify": "Search a gallery for each person in a clip (1:N).",
            "embed": "Save a template for each track of a clip.",
            "subjects": "List, show and erase subjects.",
            "templates": "List, show and erase templates.",
            "galleries": "List, show and erase galleries.",
            "keys": "Create, list and revoke API keys.",
            "audit": "Read the audit log.",
            "info": "Show the server's version, bundle, devices and limits.",
            "health": "Check whether the server is serving.",
        },
    ),
    CommandGroup(
        "Run a server",
        "gaitway_server.commands",
        "server",
        {
            "demo": "Run a demonstration on synthetic subjects.",
            "serve": "Start the server.",
            "inspect": "Write an HTML report of a clip's tracks and silhouettes.",
            "fetch-models": "Download the third-party models in advance.",
            "backup": "Back up the database, even while serving.",
            "restore": "Restore a backup.",
            "check": "Verify a store or a backup.",
            "rotate-key": "Replace the encryption key.",
            "upgrade": "Recompute the stored templates with another bundle.",
        },
    ),
    CommandGroup(
        "Train",
        "gaitway_training.commands",
        "train",
        {
            "prepare": "Extract samples from a directory of videos.",
            "train": "Train the networks from a recipe.",
            "export": "Export a training run as a bundle.",
            "evaluate": "Measure a bundle's accuracy.",
            "calibrate": "Set a bundle's thresholds.",
            "import-opengait": "Convert an OpenGait checkpoint to a bundle.",
        },
    ),
)


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its code."""
    if isinstance(sys.stdout, TextIOWrapper):  # Escape characters that the encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *arguments = sys.argv[1:] or ["--help"]
    for group in COMMAND_GROUPS:
        if name in group.summaries:
            _run_command(group, name, arguments)
    if name.startswith("-") and name not in ("-h", "--help", "--version"):
        print_warning(
            f"Error: {_COMMAND_ORDER_HINT} `gaitway --help` lists the commands.", style="red"
        )
        sys.exit(ExitCode.BAD_INPUT)
    _create_overview_app()([name, *arguments], prog_name="gaitway")


def _run_command(group: CommandGroup, name: str, arguments: list[str]) -> None:
    if group.extra is None:  # gRPC's own log would repeat what the error message says.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Commands may import lazily, so a missing extra can also raise while one runs.
    try:
        module = import_module(f"{group.package}.{name.replace('-', '_')}")
        module.app(arguments, prog_name=f"gaitway {name}")
    except ModuleNotFoundError as error:
        if group.extra is None:
            raise
        print_warning(
            f"Error: `gaitway {name}` needs the {group.extra} extra ({error}).\n"
            f"Install it with: pip install 'gaitway[{group.extra}]'",
            style="red",
        )
        sys.exit(ExitCode.BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:  # An uncaught exception would exit with 1, which means "no match".
        traceback.print_exc()
        sys.exit(ExitCode.FAILED)


def _create_overview_app() -> typer.Typer:
    """Create an app that only lists the commands, for help and for typo suggestions."""
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )

    @app.callback(invoke_without_command=True)
    def show_overview(
        version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    ) -> None:
        """Recognize people by gait and whole-body appearance."""
        if version:
            print_message(f"gaitway {import_module('importlib.metadata').version('gaitway')}")

    for group in COMMAND_GROUPS:
        for name, summary in group.summaries.items():
            app.command(name, help=summary, rich_help_panel=group.title)(_reject_misplaced_command)
    return app


def _reject_misplaced_command() -> None:
    raise typer.BadParameter(_COMMAND_ORDER_HINT)
