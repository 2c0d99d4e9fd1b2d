"""Workers that cannot start, and media on which every worker fails."""

import asyncio
import os
import shutil
import signal
from contextlib import closing

import pytest

from gaitway import Reason, UnavailableError
from gaitway.v1.media_pb2 import Media
from gaitway_server.errors import get_reason_name, translate_input_error, translate_server_error
from gaitway_server.settings import Settings
from gaitway_server.uploads.upload import Upload
from gaitway_server.workers.pool import WorkerPool
from gaitway_server.workers.process import Worker
from gaitway_server.workers.protocol import TrackSelection
from testing.raw_calls import build_raw_masks
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    list_worker_processes,
    render_small_masks,
    run_exact_match_server,
    wait_until,
    write_exact_match_bundle,
)

# Runs at the start of each Python process, and blocks or spins while the file FAULT names a fault.
STARTUP_HOOK = """
import pathlib, time
fault = pathlib.Path(__file__).with_name("FAULT")
if fault.exists():
    spins = fault.read_text() == "spin"
    while True:
        time.sleep(0 if spins else 3600)
"""


@pytest.fixture
def startup_hook(tmp_path, monkeypatch):
    """Return the path of the file that makes new workers hang."""
    (tmp_path / "sitecustomize.py").write_text(STARTUP_HOOK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path / "FAULT"


def get_job_error_reason(tmp_path, media, **settings):
    """Run one job in a new pool, and return the name of the reason for which it fails."""
    bundle = write_exact_match_bundle(tmp_path / "bundle")
    settings = Settings(data_dir=tmp_path, workers=1, threads=1, **settings)

    async def run_job():
        pool = WorkerPool(settings)
        with closing(Upload(settings)) as upload:
            await upload.add_part(media)
            try:
                await pool.process_upload(upload, TrackSelection(), bundle.directory)
            except Exception as error:
                return translate_input_error(error) or translate_server_error(error)
            finally:
                await pool.close()

    return get_reason_name(asyncio.run(run_job()).reason)


def test_worker_start_blocked_fails_health_until_it_is_replaced(tmp_path, startup_hook):
    with (
        run_exact_match_server(tmp_path, "--stall-seconds", 1) as server,
        connect_client(server) as client,
    ):
        startup_hook.write_text("block")
        list_worker_processes(server)[0].kill()
        wait_until(lambda: not client.is_serving())
        with pytest.raises(UnavailableError) as caught:
            client.embed(encode_walker_silhouettes(1))
        assert (caught.value.reason, caught.value.retry_delay) == (Reason.UNAVAILABLE, 1)

        startup_hook.unlink()
        wait_until(client.is_serving)
        assert len(list_worker_processes(server)) == 1


def test_worker_start_spinning_ends_after_load_seconds(tmp_path, startup_hook):
    startup_hook.write_text("spin")
    assert get_job_error_reason(tmp_path, Media(video=b"video"), load_seconds=0.2) == "UNAVAILABLE"


def test_worker_start_bundle_directory_removed_is_restored(tmp_path):
    with run_exact_match_server(tmp_path) as server, connect_client(server) as client:
        client.enroll("alice", encode_walker_silhouettes(1))
        shutil.rmtree(server.data_dir / "bundles")
        (worker,) = list_worker_processes(server)
        worker.kill()
        wait_until(lambda: not worker.is_running())
        assert client.identify(encode_walker_silhouettes(1)).tracks[0].match.subject_id == "alice"


@pytest.mark.parametrize(
    ("build_media", "expected_reason"),
    [
        (lambda: Media(silhouette_video=b"video"), "DAMAGED_MEDIA"),
        (lambda: build_raw_masks(render_small_masks(1)), "INTERNAL"),
    ],
    ids=["video", "silhouettes"],
)
def test_job_two_crashes_blame_only_a_video(tmp_path, monkeypatch, build_media, expected_reason):
    run_job, crashed = Worker.run_job, []

    async def crash_and_run(worker, job, spool):
        crashed.append(worker)
        worker._process.send_signal(signal.SIGUSR1)
        return await run_job(worker, job, spool)

    monkeypatch.setattr(Worker, "run_job", crash_and_run)
    assert get_job_error_reason(tmp_path, build_media()) == expected_reason
    assert len(set(crashed)) == 2
