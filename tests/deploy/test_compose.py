"""The Compose files, tested without Docker by running each service's command locally."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from gaitway_server.settings import Settings, get_variable_name
from testing.deploy import (
    DEPLOY_DIRECTORY,
    load_compose_services,
    read_dockerfile_instruction,
    read_image_settings,
    run_program,
)
from testing.postgres import run_postgres
from testing.tiny_bundle import write_tiny_bundle


@pytest.mark.parametrize("overrides", [(), ("cuda",), ("replicas",), ("replicas", "cuda")])
def test_compose_overrides_are_valid_and_publish_only_on_loopback(overrides):
    services = load_compose_services(*overrides)
    targets = [line.split()[-1] for line in read_dockerfile_instruction("FROM")]
    known = set(map(get_variable_name, Settings.model_fields))
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "build" not in service or service["build"]["target"] in targets
        for name in service.get("environment", {}):
            assert name in known or not name.startswith("GAITWAY_")
            assert "PASSWORD" not in name or name.endswith("_FILE")
        for volume in service["volumes"]:
            assert volume["type"] != "bind" or os.access(volume["source"], os.R_OK)
    assert read_image_settings().keys() <= known
    server = services["gaitway"]
    assert (server["environment"].get("GAITWAY_DEVICE") == "cuda") == ("cuda" in overrides)
    assert server["build"]["target"] == ("cuda" if "cuda" in overrides else "cpu")
    assert server.get("deploy", {}).get("replicas", 1) == (3 if "replicas" in overrides else 1)


def test_image_user_owns_every_volume_mount_point():
    (setup,) = [line for line in read_dockerfile_instruction("RUN") if "useradd" in line]
    for service in load_compose_services("replicas").values():
        if "build" in service:
            assert {volume["target"] for volume in service["volumes"]} <= set(setup.split())
    assert read_dockerfile_instruction("USER") == ["10001:10001"]


class Containers:
    """Runs the image's commands with its paths under `root`, on loopback, with a tiny bundle."""

    def __init__(self, root, services, **overrides):
        self._root, self._services = root, services
        self._overrides = {
            "GAITWAY_BUNDLE": str(write_tiny_bundle(root / "bundle").directory),
            "GAITWAY_HOST": "127.0.0.1",
            "GAITWAY_METRICS_HOST": "127.0.0.1",
            "GAITWAY_PORT": "0",
            "GAITWAY_METRICS_PORT": "0",
            "GAITWAY_PRELOAD": "false",
            "GAITWAY_WARM_WORKERS": "1",
            **overrides,
        }

    def run_service(self, service, *command):
        return run_program(
            *self._build_command(service, command), env=self._build_environment(service)
        )

    @contextmanager
    def run_server(self):
        """Start the server, and yield its address."""
        command, env = self._build_command("gaitway"), self._build_environment("gaitway")
        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                log = []
                for line in process.stderr:
                    log.append(line)
                    if '"Serving"' in line:
                        break
                assert '"Serving"' in log[-1], log
                yield json.loads(log[-1])["address"]
            finally:
                process.terminate()
                process.communicate()
        assert process.returncode == 0

    def _build_command(self, service, command=()):
        arguments = (
            command
            or self._services[service].get("command")
            or json.loads(*read_dockerfile_instruction("CMD"))
        )
        program = {"python": [], "gaitway": ["-m", "gaitway"]}[arguments[0]]
        return [sys.executable, *program, *map(self._map_path, arguments[1:])]

    def _build_environment(self, service):
        settings = read_image_settings() | self._services[service].get("environment", {})
        return {name: self._map_path(value) for name, value in settings.items()} | self._overrides

    def _map_path(self, value):
        if value.startswith("/opt/deploy/"):
            return value.replace("/opt/deploy", str(DEPLOY_DIRECTORY))
        return f"{self._root}{value}" if value.startswith("/") else value


def check_serving(containers):
    (health_check,) = read_dockerfile_instruction("HEALTHCHECK")
    with containers.run_server() as address:
        health = json.loads(re.search(r"\[.*", health_check)[0])
        assert "Serving" in containers.run_service("gaitway", *health, "--server", address)
        assert "admin" in containers.run_service(
            "gaitway", "gaitway", "keys", "list", "--server", address
        )


def test_first_start_generates_keys_and_certificate(tmp_path):
    check_serving(Containers(tmp_path, load_compose_services()))
    created = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert {"data/admin.key", "data/tls/certificate.pem", "keys/encryption.key"} <= created
    assert "data/encryption.key" not in created


def test_replicas_share_first_start_state(tmp_path):
    services = load_compose_services("replicas")
    Containers(tmp_path, services).run_service("passwords")
    password = (tmp_path / "passwords/database/password").read_text()
    assert password != (tmp_path / "passwords/grafana/password").read_text()
    with run_postgres() as postgres:
        containers = Containers(tmp_path, services, GAITWAY_DATABASE=postgres.create_database())
        postgres.require_password(password)
        containers.run_service("passwords")
        containers.run_service("first-start")
        check_serving(containers)
    assert (tmp_path / "replica/server.lock").exists()
    assert not list(tmp_path.glob("replica/*.key"))
