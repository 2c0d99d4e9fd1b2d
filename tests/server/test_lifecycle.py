import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gaitway import AccessError, GaitwayError, Reason
from gaitway_server.subprocess_server import ServerStartError, run_server_subprocess
from testing.server import (
    LOW_CPU_OPTIONS,
    connect_client,
    encode_walker_silhouettes,
    list_worker_processes,
    read_log_events,
    read_metric,
    read_resident_bytes,
    run_exact_match_server,
    wait_until,
    write_exact_match_bundle,
)


def get_startup_error(data_dir, *options, **launch_options):
    with (
        pytest.raises(ServerStartError) as caught,
        run_server_subprocess(data_dir, *LOW_CPU_OPTIONS, *options, **launch_options),
    ):
        pass
    assert "Traceback" not in str(caught.value)
    return str(caught.value)


def test_startup_directory_or_port_in_use_fails(exact_match_server, client, tmp_path):
    assert "Another server is using" in get_startup_error(exact_match_server.data_dir)
    port = exact_match_server.address.rpartition(":")[2]
    assert "in use" in get_startup_error(tmp_path, "--host", "localhost", "--port", port)
    assert client.embed(encode_walker_silhouettes(1)).tracks[0].template


def test_startup_corrupt_bundle_fails(tmp_path):
    bundle = write_exact_match_bundle(tmp_path / "bundle")
    (bundle.directory / "gait.onnx").write_bytes(b"weights")
    assert "missing or damaged" in get_startup_error(
        tmp_path / "data", "--bundle", bundle.directory
    )


def test_idle_server_default_settings_uses_under_1_gb_without_torch(tmp_path):
    with run_server_subprocess(tmp_path, "--device", "cpu", "--metrics-port", 0) as server:
        wait_until(lambda: read_metric(server, "gaitway_workers", state="idle") == 2)
        assert server.address.startswith("127.0.0.1:")
        assert read_resident_bytes(server) < 1e9
        for process in (psutil.Process(server.process.pid), *list_worker_processes(server)):
            assert not psutil.LINUX or not any("libtorch" in m.path for m in process.memory_maps())
        with connect_client(server) as client:
            assert {"gait", "body", "detector"} <= client.get_server_info().devices.keys()


def test_sigterm_drains_calls_and_restart_retains_data(tmp_path):
    initial_environment = {"GAITWAY_API_KEY": "the-operators-own-key"}
    with (
        run_exact_match_server(tmp_path, "--metrics-port", 0, env=initial_environment) as server,
        connect_client(server) as client,
        grpc.insecure_channel(server.address) as channel,
        ThreadPoolExecutor(1) as executor,
    ):
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(health).status == health_pb2.HealthCheckResponse.SERVING
        (worker,) = list_worker_processes(server)
        assert "GAITWAY_API_KEY" not in worker.environ()
        worker.suspend()
        in_flight = executor.submit(client.enroll, "alice", encode_walker_silhouettes(1))
        wait_until(lambda: read_metric(server, "gaitway_workers", state="busy"))

        server.process.terminate()
        worker.terminate()  # as a service manager does
        assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
        worker.resume()

        enrolled = in_flight.result()
        assert server.process.wait(30) == 0
        assert not worker.is_running()
    assert read_log_events(server)[-1]["message"] == "Stopped"
    assert not (server.data_dir / "admin.key").exists()

    with run_exact_match_server(
        tmp_path, env={"GAITWAY_API_KEY": "a-key-for-the-lost-one"}
    ) as server:
        with connect_client(server) as client:
            assert (
                client.identify(encode_walker_silhouettes(1)).tracks[0].match.subject_id == "alice"
            )
            assert enrolled.request_id in [e.request_id for e in client.list_audit_events()]
            client.revoke_api_key(next(client.list_api_keys()).key_id)
        with (
            connect_client(server, initial_environment["GAITWAY_API_KEY"]) as old_client,
            pytest.raises(AccessError),
        ):
            old_client.get_server_info()


def test_upgrade_during_call_switches_bundle(tmp_path):
    new_bundle = write_exact_match_bundle(tmp_path / "newer", seed=1)
    upgrade = [sys.executable, "-m", "gaitway", "upgrade", "--bundle", new_bundle.directory]
    with (
        run_exact_match_server(tmp_path, "--metrics-port", 0) as server,
        connect_client(server) as client,
        ThreadPoolExecutor(1) as executor,
    ):
        client.enroll("alice", encode_walker_silhouettes(1))
        old_template = client.embed(encode_walker_silhouettes(1)).tracks[0].template
        (worker,) = list_worker_processes(server)
        worker.suspend()
        in_flight = executor.submit(client.enroll, "bob", encode_walker_silhouettes(2))
        wait_until(lambda: read_metric(server, "gaitway_workers", state="busy"))
        subprocess.run([*upgrade, "--data-dir", server.data_dir], check=True, capture_output=True)
        worker.resume()

        assert in_flight.result().template.bundle_id == new_bundle.id
        assert client.get_server_info().bundle.bundle_id == new_bundle.id
        assert client.verify("alice", encode_walker_silhouettes(1)).is_match
        assert client.verify("bob", encode_walker_silhouettes(2)).is_match
        with pytest.raises(GaitwayError) as caught:
            client.identify(old_template)
        assert caught.value.reason is Reason.BUNDLE_MISMATCH
        assert new_bundle.id in caught.value.message


@pytest.mark.skipif(not psutil.LINUX, reason="limits the size of a running process's files")
def test_enroll_disk_full_gives_storage_full_without_data_loss(tmp_path):
    with run_exact_match_server(tmp_path) as server, connect_client(server) as client:
        client.enroll("alice", encode_walker_silhouettes(1))
        process = psutil.Process(server.process.pid)
        original_limits = process.rlimit(psutil.RLIMIT_FSIZE)
        wal_size = (server.data_dir / "gaitway.db-wal").stat().st_size
        process.rlimit(psutil.RLIMIT_FSIZE, (wal_size + 5000, original_limits[1]))

        for media in (encode_walker_silhouettes(2), bytes(20_000_000)):
            with pytest.raises(GaitwayError) as caught:
                client.enroll("bob", media)
            assert caught.value.reason is Reason.STORAGE_FULL
            assert caught.value.code is grpc.StatusCode.RESOURCE_EXHAUSTED
        verification = client.verify("alice", encode_walker_silhouettes(1))
        assert verification.is_match

        process.rlimit(psutil.RLIMIT_FSIZE, original_limits)
        client.enroll("carol", encode_walker_silhouettes(3))
        assert [subject.subject_id for subject in client.list_subjects()] == ["alice", "carol"]
        assert verification.request_id in [event.request_id for event in client.list_audit_events()]
