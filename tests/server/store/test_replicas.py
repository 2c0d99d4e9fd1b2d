"""Three real servers on one PostgreSQL database, restored from a SQLite backup."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, permutations

import pytest

from gaitway import Client, GaitwayError, Reason
from gaitway_server.store import StoreLocation
from gaitway_server.store.initialization import get_key_file
from gaitway_server.subprocess_server import run_server_subprocess
from testing.server import (
    LOW_CPU_OPTIONS,
    connect_client,
    encode_walker_silhouettes,
    run_exact_match_server,
    wait_until,
    write_exact_match_bundle,
)
from testing.stores import build_location_options, run_store_command


class Cluster:
    def __init__(self, directory, database, stack):
        self._directory, self._stack = directory, stack
        with run_exact_match_server(directory) as first, connect_client(first) as client:
            self.api_key = first.api_key
            client.enroll("alice", encode_walker_silhouettes(0), gallery="moved")
            self.match_on_sqlite = (
                client.identify(encode_walker_silhouettes(0), gallery="moved").tracks[0].match
            )
            key = get_key_file(StoreLocation(first.data_dir))
            run_store_command(
                "backup", StoreLocation(first.data_dir, None, key), directory / "backup"
            )
        self.location = StoreLocation(directory / "operator", database, key)
        run_store_command("restore", self.location, directory / "backup")
        with ThreadPoolExecutor(3) as pool:
            self.servers = list(pool.map(self.start_replica, range(3)))

    def start_replica(self, number):
        location = replace(self.location, data_dir=self._directory / str(number))
        server = run_server_subprocess(
            location.data_dir, *build_location_options(location), *LOW_CPU_OPTIONS
        )
        return self._stack.enter_context(server)

    def create_clients(self, api_key=None):
        """Return one client for each replica, without retries."""
        create_clients = (
            connect_client(server, api_key or self.api_key) for server in self.servers
        )
        return [self._stack.enter_context(client) for client in create_clients]


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), postgres.create_database(), stack)


def identify_subject(client, seed, gallery):
    match = client.identify(encode_walker_silhouettes(seed), gallery=gallery).tracks[0].match
    return match and match.subject_id


def test_identify_after_migration_from_sqlite_returns_the_same_match(cluster):
    assert cluster.match_on_sqlite.subject_id == "alice"
    for client in cluster.create_clients():
        match = client.identify(encode_walker_silhouettes(0), gallery="moved").tracks[0].match
        assert match == cluster.match_on_sqlite


def test_enroll_and_delete_are_visible_to_every_replica_at_once(cluster):
    for seed, (writer, deleter, reader) in enumerate(permutations(cluster.create_clients())):
        writer.enroll(f"p{seed}", encode_walker_silhouettes(seed), gallery="changes")
        assert identify_subject(reader, seed, "changes") == f"p{seed}"
        deleter.delete_subject(f"p{seed}", gallery="changes")
        assert (
            identify_subject(reader, seed, "changes")
            is identify_subject(writer, seed, "changes")
            is None
        )


def test_revoked_key_is_rejected_by_every_replica_at_once(cluster):
    first, second, _ = cluster.create_clients()
    created = first.create_api_key("door", ["identify"])
    restricted_clients = cluster.create_clients(created.secret)
    assert [identify_subject(client, 0, "moved") for client in restricted_clients] == ["alice"] * 3
    second.revoke_api_key(created.key.key_id)
    for client in restricted_clients:
        with pytest.raises(GaitwayError) as raised:
            identify_subject(client, 0, "moved")
        assert raised.value.reason == Reason.UNAUTHENTICATED


def test_replica_kill_and_database_restart_lose_no_enrollment(cluster, postgres):
    expected_ids, stop, numbers = set(), threading.Event(), count()
    addresses = [server.address for server in cluster.servers]

    def generate_load(client):
        while not stop.is_set():
            number = next(numbers)
            client.enroll(
                name := f"p{number}", encode_walker_silhouettes(number % 6), gallery="load"
            )
            assert client.verify(
                name, encode_walker_silhouettes(number % 6), gallery="load"
            ).is_match
            if number % 3:
                expected_ids.add(name)
                continue
            try:
                client.delete_subject(name, gallery="load")
            except GaitwayError as error:  # A retry, after the first response was lost.
                assert error.reason == Reason.SUBJECT_NOT_FOUND

    def wait_for_progress():
        target_count = len(expected_ids) + 8
        wait_until(
            lambda: len(expected_ids) >= target_count or any(loader.done() for loader in loaders)
        )

    with Client(addresses, api_key=cluster.api_key, retries=30) as client:
        with ThreadPoolExecutor(3) as pool:
            loaders = [pool.submit(generate_load, client) for _ in range(3)]
            try:
                wait_for_progress()
                cluster.servers[0].process.kill()
                wait_for_progress()
                postgres.crash()
                postgres.start()
                wait_for_progress()
            finally:
                stop.set()
        for loader in loaders:
            loader.result()

    cluster.servers[0] = cluster.start_replica(0)
    for client in cluster.create_clients():
        stored = [template.subject_id for template in client.list_templates(gallery="load")]
        assert sorted(stored) == sorted(expected_ids)
        candidates = (
            client.identify(encode_walker_silhouettes(1), gallery="load", top_k=100)
            .tracks[0]
            .candidates
        )
        assert len(candidates) == min(len(expected_ids), 100)
        assert {candidate.subject_id for candidate in candidates} <= expected_ids


def test_upgrade_is_visible_to_every_replica_at_once(cluster, tmp_path):
    create_clients = cluster.create_clients()
    old_template = create_clients[0].embed(encode_walker_silhouettes(0)).tracks[0].template
    bundle = write_exact_match_bundle(tmp_path, seed=1)
    run_store_command("upgrade", cluster.location, "--bundle", bundle.directory)
    for client in create_clients:
        response = client.identify(encode_walker_silhouettes(0), gallery="moved")
        assert (response.bundle_id, response.tracks[0].match.subject_id) == (bundle.id, "alice")
        with pytest.raises(GaitwayError, match=bundle.id):
            client.identify(old_template, gallery="moved")
