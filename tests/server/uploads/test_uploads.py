import os
import random
import threading
import time

import av
import cv2
import grpc
import psutil

from gaitway_models.synthetic import render_frames
from gaitway_server.uploads.spool import MAX_MEMORY_BYTES, Spool
from testing import clips
from testing.raw_calls import build_raw_masks, build_raw_request, parse_rpc_error, start_raw_call
from testing.server import read_log_events, render_small_masks, run_exact_match_server, wait_until


def write_large_video(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("rawvideo", 25, width=1408, height=1056, pix_fmt="bgr24")
        for frame in render_frames(clips.create_walk_scene()):
            enlarged = cv2.resize(frame[..., ::-1], (1408, 1056))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(enlarged, format="bgr24")))


def list_unlinked_files(server):
    directory = f"/proc/{server.process.pid}/fd"
    paths = [os.path.realpath(entry) for entry in os.scandir(directory)]
    return [path for path in paths if path.endswith("(deleted)") and str(server.data_dir) in path]


def test_upload_200_mb_has_bounded_memory_and_leaves_no_file(
    exact_match_server, client, gallery, tmp_path
):
    path = tmp_path / "huge.avi"
    write_large_video(str(path))
    assert path.stat().st_size > 200e6
    client.enroll("earlier", clips.render_walk_video(), gallery=gallery)
    process = psutil.Process(exact_match_server.process.pid)
    files, initial_rss = set(exact_match_server.data_dir.rglob("*")), process.memory_info().rss

    enrolled = client.enroll("alice", path, gallery=gallery)
    path.unlink()

    assert enrolled.template.frames >= 40
    assert process.memory_info().rss < initial_rss + 100e6
    assert set(exact_match_server.data_dir.rglob("*")) == files
    assert not psutil.LINUX or list_unlinked_files(exact_match_server) == []


def test_enroll_stream_cancelled_stores_nothing(exact_match_server, client, gallery):
    sent, cancelled = threading.Event(), threading.Event()

    def generate_parts():
        request = build_raw_request(
            "Enroll", gallery=gallery, subject_id="a", media=build_raw_masks(render_small_masks(1))
        )
        yield build_raw_request("EnrollStream", request=request)
        yield from [
            build_raw_request("EnrollStream", media=build_raw_masks(render_small_masks(1)))
        ] * 150
        sent.set()
        cancelled.wait()

    with grpc.insecure_channel(exact_match_server.address) as channel:
        call = start_raw_call(
            channel,
            exact_match_server.api_key,
            "EnrollStream",
            generate_parts(),
            [("x-request-id", "half")],
        )
        assert sent.wait(60)
        if psutil.LINUX:
            wait_until(lambda: list_unlinked_files(exact_match_server))
        call.cancel()
        cancelled.set()

    (event,) = wait_until(
        lambda: [e for e in read_log_events(exact_match_server) if e.get("request_id") == "half"]
    )
    assert event["outcome"] == "CANCELLED"
    assert gallery not in [item.name for item in client.list_galleries()]
    assert not psutil.LINUX or list_unlinked_files(exact_match_server) == []


def test_stream_of_empty_parts_times_out(tmp_path):
    def generate_parts(media, count):
        yield build_raw_request(
            "EmbedStream",
            request=build_raw_request("Embed", media=build_raw_masks(render_small_masks(1))),
        )
        for _ in range(count):
            time.sleep(0.1)
            yield build_raw_request("EmbedStream", media=media)

    with (
        run_exact_match_server(tmp_path, "--stall-seconds", 2) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        empty, slow = (
            start_raw_call(
                channel,
                server.api_key,
                "EmbedStream",
                generate_parts(build_raw_masks(masks), count),
            )
            for masks, count in (([], 300), (render_small_masks(1)[:1], 25))
        )
        assert "No data arrived for 2 seconds" in parse_rpc_error(empty)[2]
        assert slow.result().response.tracks


def test_spool_supports_random_reads_and_encrypts_its_file(tmp_path):
    rng, spool, expected = random.Random(0), Spool(tmp_path), b""
    while len(expected) < 1.5 * MAX_MEMORY_BYTES:
        part = b"a walking person" * rng.randrange(100_000) + rng.randbytes(rng.randrange(99))
        spool.append(part)
        expected += part
        for _ in range(5):
            offset, size = rng.randrange(len(expected)), rng.randrange(5000)
            assert spool.read(offset, size) == expected[offset : offset + size]

    assert list(tmp_path.iterdir()) == []
    spool._file.seek(0)
    on_disk = spool._file.read()
    assert len(on_disk) == len(expected)
    assert b"a walking person" not in on_disk
    spool.close()
    assert spool.read(0, 10) == b""
