import os
from pathlib import Path

import pytest

# Data loaders fork after gRPC has run, and its fork handlers can crash the child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


@pytest.fixture(scope="session")
def test_data():
    """The directory of real research data, which the project does not ship."""
    if not (directory := os.environ.get("GAITWAY_TEST_DATA")):
        pytest.skip("needs real data: set GAITWAY_TEST_DATA to its directory")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server with the shipped bundle. Tests share it, so each uses a gallery of its own."""
    from gaitway_server.subprocess_server import run_server_subprocess
    from testing.server import LOW_CPU_OPTIONS

    with run_server_subprocess(tmp_path_factory.mktemp("server"), *LOW_CPU_OPTIONS) as running:
        yield running
