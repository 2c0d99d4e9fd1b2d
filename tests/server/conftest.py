import uuid

import pytest

from testing.server import connect_client, run_exact_match_server


@pytest.fixture(scope="session")
def exact_match_server(tmp_path_factory):
    """A shared server on which a sequence matches only itself."""
    directory = tmp_path_factory.mktemp("strict")
    with run_exact_match_server(directory, "--metrics-port", 0, "--sweep-seconds", 0.5) as server:
        yield server


@pytest.fixture(scope="session")
def client(exact_match_server):
    with connect_client(exact_match_server) as client:
        yield client


@pytest.fixture
def gallery():
    return f"gallery {uuid.uuid4().hex[:8]}"
