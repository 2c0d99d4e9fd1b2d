"""The worker pool. A suspended worker simulates a busy or hung one, independently of CPU speed."""

import io
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
from grpc import StatusCode
from PIL import Image

from gaitway import GaitwayError, Reason, Silhouettes
from testing import clips
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    list_worker_processes,
    read_metric,
    render_small_masks,
    run_exact_match_server,
    wait_until,
)


@pytest.fixture(scope="module")
def small_pool_server(tmp_path_factory):
    options = "--workers", 2, "--max-queue", 1, "--idle-seconds", 0.1, "--metrics-port", 0
    options += "--max-bytes", 30_000_000
    with run_exact_match_server(tmp_path_factory.mktemp("small"), *options) as server:
        yield server


@pytest.fixture
def client(small_pool_server):
    with connect_client(small_pool_server) as client:
        yield client


@pytest.fixture
def worker(small_pool_server, client):
    """The one warm worker, once any other has retired."""
    client.embed(encode_walker_silhouettes(1))
    wait_until(lambda: len(list_worker_processes(small_pool_server)) == 1)
    return list_worker_processes(small_pool_server)[0]


@pytest.fixture
def executor():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def wait_for_load(server, busy, queued=0):
    wait_until(
        lambda: (
            read_metric(server, "gaitway_workers", state="busy") == busy
            and read_metric(server, "gaitway_queue_depth") == queued
        )
    )


def create_long_sequence():
    return Silhouettes(np.tile(render_small_masks(1), (40, 1, 1)))


def create_slow_sequence():
    """Return a few megabytes of masks that are slow to decode."""
    image = io.BytesIO()
    Image.new("1", (3000, 3000)).save(image, "PNG")
    return Silhouettes([image.getvalue()] * 5000)


@pytest.mark.parametrize(
    ("signal_number", "reason"), [(signal.SIGSEGV, None), (signal.SIGKILL, Reason.INTERNAL)]
)
def test_worker_crash_is_retried_and_a_kill_fails_one_call(
    small_pool_server, client, worker, executor, signal_number, reason
):
    failure_count = read_metric(small_pool_server, "gaitway_worker_failures_total")
    worker.suspend()
    interrupted = executor.submit(client.embed, encode_walker_silhouettes(1))
    wait_for_load(small_pool_server, busy=1)
    other = executor.submit(client.embed, encode_walker_silhouettes(2))
    worker.send_signal(signal_number)
    with suppress(psutil.NoSuchProcess):
        worker.resume()

    assert getattr(interrupted.exception(), "reason", interrupted.exception()) is reason
    assert other.result().tracks[0].template
    assert read_metric(small_pool_server, "gaitway_worker_failures_total") == failure_count + 1


def test_idle_worker_killed_is_replaced(small_pool_server, client, worker):
    worker.kill()
    wait_until(lambda: list_worker_processes(small_pool_server) not in ([], [worker]))
    assert client.embed(encode_walker_silhouettes(1)).tracks[0].template


def test_long_clips_do_not_block_short_calls(small_pool_server, client, worker, executor):
    worker.suspend()
    long_calls = [executor.submit(client.embed, create_long_sequence()) for _ in range(2)]
    wait_for_load(small_pool_server, busy=1, queued=1)

    assert client.embed(encode_walker_silhouettes(1)).tracks[0].template
    assert not any(call.done() for call in long_calls)
    worker.resume()
    assert all(call.result().tracks[0].template for call in long_calls)


def test_upload_without_declared_size_is_refused_at_max_bytes(client):
    with pytest.raises(GaitwayError) as caught:
        client.embed(Silhouettes([bytes(2**20)] * 40))
    assert caught.value.reason is Reason.MEDIA_TOO_LARGE


def test_long_video_is_rescheduled_and_processed(client):
    scene = clips.Scene((), clips.Shot(seconds=14, fps=1), width=64, height=64)
    with pytest.raises(GaitwayError) as caught:
        client.embed(clips.encode_scene(scene))
    assert caught.value.reason is Reason.NO_PERSON


def test_deadline_exceeded_cancels_job_and_keeps_worker(small_pool_server, client, worker):
    with pytest.raises(GaitwayError) as caught:
        client.embed(create_slow_sequence(), timeout=2)
    assert caught.value.reason is Reason.DEADLINE_EXCEEDED

    wait_for_load(small_pool_server, busy=0)
    assert client.embed(encode_walker_silhouettes(1)).tracks[0].template
    assert list_worker_processes(small_pool_server) == [worker]
    assert read_metric(small_pool_server, "gaitway_refusals_total", reason="DEADLINE_EXCEEDED") == 1


def test_cancelled_call_kills_unresponsive_worker(small_pool_server, worker, executor):
    worker.suspend()
    with connect_client(small_pool_server) as closing_client:
        executor.submit(
            closing_client.enroll, "alice", encode_walker_silhouettes(1), gallery="never made"
        )
        wait_for_load(small_pool_server, busy=1)
    wait_until(lambda: not worker.is_running())
    assert read_metric(small_pool_server, "gaitway_templates") == 0


def test_hung_worker_is_replaced_while_full_queue_gives_overloaded(tmp_path, executor):
    options = "--workers", 1, "--max-queue", 1, "--stall-seconds", 4, "--metrics-port", 0
    with run_exact_match_server(tmp_path, *options) as server, connect_client(server) as client:
        media = encode_walker_silhouettes(1)
        list_worker_processes(server)[0].suspend()
        hung = executor.submit(client.embed, media)
        wait_for_load(server, busy=1)
        queued = executor.submit(client.embed, media)
        wait_for_load(server, busy=1, queued=1)

        with pytest.raises(GaitwayError) as caught:
            client.embed(media)
        assert caught.value.reason is Reason.OVERLOADED
        assert caught.value.code is StatusCode.RESOURCE_EXHAUSTED
        assert caught.value.retry_delay > 0
        assert client.is_serving()
        assert client.get_server_info().limits["max_queue"] == 1

        assert hung.result().tracks[0].template
        assert read_metric(server, "gaitway_worker_failures_total") == 1
        assert queued.result().tracks[0].template
