"""Storage guarantees, tested through a server process."""

import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from gaitway import GaitwayError, NotFoundError, Reason
from gaitway_server.store.db.schema import stored_format
from gaitway_server.subprocess_server import ServerStartError
from testing.clips import render_walk_video
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    run_exact_match_server,
    write_exact_match_bundle,
)

# The real command, in batches of two, killed while it saves its third embedding.
_KILLED_UPGRADE = """
import itertools, os, signal
from gaitway.cli.main import main
from gaitway_server.store.db import blobs
from gaitway_server.store.maintenance import upgrade

def save_then_kill(*arguments, save=blobs.save_embedding, calls=itertools.count(1)):
    save(*arguments)
    if next(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

blobs.save_embedding = save_then_kill
upgrade.BATCH_SIZE, upgrade.MAX_SAMPLES_UNDER_LOCK = 2, 0
main()
"""
# Forces the index, which a gallery this small would not use.
_ALWAYS_INDEXED = """
import functools, sys
from gaitway.cli.main import main
from gaitway_server.store import IndexConfig, Store

Store.open = functools.partial(Store.open, index_config=IndexConfig(max_exact_templates=0))
sys.argv = ["gaitway", *sys.argv[sys.argv.index("serve") :]]
main()
"""


def run_command(server, *arguments, program=("-m", "gaitway"), expected_code=0):
    command = [sys.executable, *program, *arguments, "--data-dir", server.data_dir]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == expected_code, result.stderr
    return " ".join(result.stdout.split())


def execute_sql(server, statement):
    with closing(sqlite3.connect(server.data_dir / "gaitway.db")) as database, database:
        return database.execute(statement).fetchall()


def read_data_directory(server):
    return b"".join(path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())


def read_salts(server):
    """Return the last 16 bytes of each subject-related ciphertext, which decryption requires."""
    columns = [("details", table) for table in ("subjects", "templates")]
    columns += [("content", table) for table in ("samples", "embeddings", "index_blocks")]
    return {
        row[0][-16:]
        for c, table in columns
        for row in execute_sql(server, f"SELECT {c} FROM {table}")
    }


def identify_subject(client, seed, **options):
    match = client.identify(encode_walker_silhouettes(seed), **options).tracks[0].match
    return match and match.subject_id


def test_deleted_subject_is_scrubbed_and_not_restored_from_backup(
    exact_match_server, client, gallery, tmp_path
):
    client.enroll("bob", encode_walker_silhouettes(2), gallery=gallery)
    other_salts = read_salts(exact_match_server)
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    subject_salts, stored = (
        read_salts(exact_match_server) - other_salts,
        read_data_directory(exact_match_server),
    )
    assert sum(salt in stored for salt in subject_salts) >= 3  # a page boundary may split one
    run_command(exact_match_server, "backup", tmp_path / "older.bak")

    client.delete_subject("alice", gallery=gallery)
    stored = read_data_directory(exact_match_server)
    assert not [salt for salt in subject_salts if salt in stored]

    assert "have expired: 1" in run_command(exact_match_server, "restore", tmp_path / "older.bak")
    with pytest.raises(NotFoundError):
        client.get_subject("alice", gallery=gallery)
    assert [identify_subject(client, seed, gallery=gallery) for seed in (1, 2)] == [None, "bob"]


def test_corrupt_index_is_rebuilt_and_newer_format_is_unmodified(tmp_path):
    wrapper = (sys.executable, "-c", _ALWAYS_INDEXED)
    with (
        run_exact_match_server(tmp_path, wrapper=wrapper) as server,
        connect_client(server) as client,
    ):
        for seed in (1, 2):
            client.enroll(f"p{seed}", encode_walker_silhouettes(seed))
        execute_sql(server, "UPDATE index_blocks SET content = zeroblob(length(content))")
        assert [identify_subject(client, seed) for seed in (1, 2)] == ["p1", "p2"]
    assert sum("Rebuilding the index" in line for line in server.log) == 1

    execute_sql(server, f"UPDATE {stored_format.name} SET {stored_format.columns[0].name} = '999'")
    before = read_data_directory(server)
    with pytest.raises(ServerStartError, match="in format 999"), run_exact_match_server(tmp_path):
        pass
    assert read_data_directory(server) == before


def test_upgrade_killed_and_resumed_does_not_interrupt_serving(tmp_path):
    new_bundle = write_exact_match_bundle(tmp_path / "newer", seed=1)
    upgrade = "upgrade", "--bundle", new_bundle.directory
    with run_exact_match_server(tmp_path) as server, connect_client(server) as client:
        for seed in range(1, 6):
            old_id = client.enroll(f"p{seed}", encode_walker_silhouettes(seed)).template.bundle_id
        run_command(
            server, *upgrade, program=("-c", _KILLED_UPGRADE), expected_code=-signal.SIGKILL
        )

        assert (client.get_server_info().bundle.bundle_id, identify_subject(client, 1)) == (
            old_id,
            "p1",
        )
        client.delete_subject("p1")
        client.enroll("p6", encode_walker_silhouettes(6))
        assert "embedded in this run: 4" in run_command(server, *upgrade)

        assert client.get_server_info().bundle.bundle_id == new_bundle.id
        assert [identify_subject(client, n) for n in range(1, 7)] == [
            None,
            "p2",
            "p3",
            "p4",
            "p5",
            "p6",
        ]


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
    ids=["playlist", "concat script"],
)
def test_embed_playlist_reference_is_not_opened(client, tmp_path, playlist):
    (clip := tmp_path / "walk.mp4").write_bytes(render_walk_video())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/walk.mp4"
        for target in (url, clip, clip.as_uri()):
            with pytest.raises(GaitwayError) as caught:
                client.embed(playlist.format(target).encode())
            assert caught.value.reason is Reason.NOT_A_VIDEO
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
