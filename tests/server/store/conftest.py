from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from gaitway_server.store import IndexConfig, Store, StoreLocation
from gaitway_server.store.db import transaction
from gaitway_server.store.db.schema import to_micros
from testing.postgres import run_postgres
from testing.tiny_bundle import write_tiny_bundle


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return write_tiny_bundle(tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="session")
def next_bundle(tmp_path_factory):
    return write_tiny_bundle(tmp_path_factory.mktemp("bundle"), seed=1)


@pytest.fixture(params=["sqlite", "postgres"])
def new_location(request, tmp_path_factory):
    """Returns a factory of empty store locations on one backend, which share one key."""
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    key_file = tmp_path_factory.mktemp("keys") / "gaitway.key"

    def create_location():
        data_dir = tmp_path_factory.mktemp("store") / "data"
        return StoreLocation(data_dir, postgres and postgres.create_database(), key_file)

    return create_location


@pytest.fixture
def location(new_location):
    return new_location()


@pytest.fixture
def index_config():
    return IndexConfig()


@pytest.fixture
def open_store(index_config):
    with ExitStack() as stores:

        def open_and_register(location, bundle_directory=None, config=index_config):
            return stores.enter_context(Store.open(location, bundle_directory, index_config=config))

        yield open_and_register


@pytest.fixture
def store(open_store, location, bundle):
    return open_store(location, bundle.directory)


@pytest.fixture
def replica(store, open_store, location):
    """A second store on the same database, with its own caches."""
    return open_store(location)


class Clock:
    def __init__(self):
        self.now = datetime.now(UTC)

    def add_hours(self, hours):
        return self.now + timedelta(hours=hours)

    def advance_hours(self, hours):
        self.now = self.add_hours(hours)


@pytest.fixture
def clock(monkeypatch):
    """Freezes the store's clock until `advance_hours` is called."""
    clock = Clock()
    monkeypatch.setattr(transaction, "get_current_micros", lambda: to_micros(clock.now))
    return clock
