import asyncio
import inspect
import os
import sys
from contextlib import ExitStack
from typing import NamedTuple
from uuid import uuid4

import pytest

from gaitway import AsyncClient, Client
from gaitway.cli.main import main
from testing.server import run_exact_match_server


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A real server with a bundle under which a sequence matches only itself."""
    with run_exact_match_server(tmp_path_factory.mktemp("service")) as server:
        yield server


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    for name in os.environ.keys() - {"GAITWAY_MODELS_DIR", "GAITWAY_TEST_DATA"}:
        if name.startswith("GAITWAY_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GAITWAY_DATA_DIR", str(tmp_path / "no server"))
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")


@pytest.fixture
def gallery():
    return f"gallery-{uuid4().hex[:8]}"


class BlockingAsyncClient:
    """A blocking wrapper of AsyncClient, so that one test covers both clients."""

    def __init__(self, *arguments, **options):
        self._client = AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        method = getattr(self._client, name)

        async def await_method(*arguments, **options):
            if inspect.isasyncgenfunction(method):
                return [item async for item in method(*arguments, **options)]
            return await method(*arguments, **options)

        return lambda *arguments, **options: asyncio.run(await_method(*arguments, **options))


@pytest.fixture(params=[Client, BlockingAsyncClient], ids=["sync", "async"])
def connect(request):
    """A factory for each client class in turn. It closes its clients after the test."""
    with ExitStack() as stack:

        def create_client(*arguments, **options):
            client = request.param(*arguments, **options)
            stack.callback(client.close)
            return client

        yield create_client


@pytest.fixture
def client(connect, service):
    return connect(service.address, api_key=service.api_key)


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that runs `gaitway ARGUMENTS` in this process."""

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["gaitway", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        result = CommandResult(exit_info.value.code, *capsys.readouterr())
        assert "Traceback" not in result.err, result.err
        return result

    return run_cli


@pytest.fixture
def cli(run_command, service, gallery, monkeypatch):
    """`run_command`, configured for the shared server and this test's gallery."""
    monkeypatch.setenv("GAITWAY_SERVER", service.address)
    monkeypatch.setenv("GAITWAY_API_KEY", service.api_key)
    monkeypatch.setenv("GAITWAY_GALLERY", gallery)
    return run_command
