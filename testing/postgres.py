"""A temporary PostgreSQL server on the loopback interface."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

_UNPRIVILEGED_USER = "nobody"
_TMPFS_DIRECTORY = Path("/dev/shm")


def _find_bin_directory():
    on_path = shutil.which("pg_ctl")
    paths = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return paths[-1].parent if paths else None


class PostgresServer:
    def __init__(self, bin_directory, directory):
        self._bin_directory = bin_directory
        self._directory = directory
        # PostgreSQL refuses to run as root.
        self._user = _UNPRIVILEGED_USER if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self._url = f"postgresql://gaitway@127.0.0.1:{self._port}/postgres"
        self._run_program(
            "initdb",
            "--username=gaitway",
            "--auth=trust",
            "--no-sync",
            "--encoding=UTF8",
            "--wal-segsize=1",
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c shared_buffers=16MB -c fsync=off"
        options += " -c wal_recycle=off"  # as in deploy/compose.replicas.yaml
        self._run_program("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        """Stop without a checkpoint, so that the next start performs WAL recovery."""
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def create_database(self):
        """Create an empty schema, which is much faster than a database, and return its URL."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}?options=-csearch_path%3D{name}"

    def execute(self, statement):
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(statement)

    def require_password(self, password):
        self.execute(f"ALTER ROLE gaitway PASSWORD '{password}'")
        (self._directory / "data" / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        self._run_program("pg_ctl", "reload")

    def read_files(self):
        """Return the bytes of the tables and of the write-ahead log."""
        contents = []
        for pattern in ("data/base/*/*", "data/pg_wal/0*"):
            for path in self._directory.glob(pattern):
                with suppress(FileNotFoundError):
                    contents.append(path.read_bytes())
        return b"".join(contents)

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, "-D", self._directory / "data", *arguments]
        if self._user:  # subprocess's own `user` needs a full fork, which gRPC's threads can crash
            command = ["runuser", "--user", self._user, "--", *command]
        result = subprocess.run(command, cwd=self._directory, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_postgres():
    """Yield a started server, or skip the test if PostgreSQL is not installed."""
    bin_directory = _find_bin_directory()
    if bin_directory is None:
        pytest.skip("PostgreSQL's server programs (initdb, pg_ctl) are not installed")
    # The tests create and delete thousands of small files, which is much faster on tmpfs.
    use_tmpfs = _TMPFS_DIRECTORY.is_dir() and shutil.disk_usage(_TMPFS_DIRECTORY).free > 1 << 30
    parent = _TMPFS_DIRECTORY if use_tmpfs else None
    with tempfile.TemporaryDirectory(prefix="gaitway-postgres-", dir=parent) as directory:
        server = PostgresServer(bin_directory, Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.crash()
