import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testing.clips import BOB, render_empty_video, render_walk_video
from testing.server import connect_client

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_example(service):
    def run_script(name, *arguments):
        env = {"GAITWAY_SERVER": service.address, "GAITWAY_DATA_DIR": str(service.data_dir)}
        command = [sys.executable, ROOT / "examples" / name, *arguments]
        result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run_script


def test_quickstart_identifies_then_erases_the_subject(run_example, service, tmp_path):
    clip = tmp_path / "walk.mp4"
    clip.write_bytes(render_walk_video(seconds=1.4))
    assert run_example("quickstart.py", clip, clip)[1].startswith("Track 1 is alice")
    with connect_client(service) as client:
        assert client.get_gallery("quickstart").subject_count == 0


def test_door_camera_reports_each_clip_in_time_order(run_example, service, gallery, tmp_path):
    alice = render_walk_video(seconds=1.4)
    with connect_client(service) as client:
        client.enroll("alice", alice, gallery=gallery)
    clips = [b"not a video", alice, render_walk_video(BOB, seconds=1.4), render_empty_video()]
    for minute, clip in enumerate(clips):
        path = tmp_path / f"{9 - minute}.MP4"
        path.write_bytes(clip)
        os.utime(path, (0, 1e9 + 60 * minute))
    lines = run_example("door_camera.py", tmp_path, "--gallery", gallery, "--once")
    assert [line.rpartition(": ")[2] for line in lines] == [
        "unusable clip (NOT_A_VIDEO)",
        "alice",
        "someone unknown",
        "nobody",
    ]


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("grpcurl"), reason="needs grpcurl, on Linux"
)
def test_api_docs_grpcurl_commands_identify_the_subject(service, tmp_path):
    script = re.search(r"```bash\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]
    clip = render_walk_video(seconds=1.4)
    padding = (2 << 20).to_bytes(4) + b"free" + bytes((2 << 20) - 8)  # so that it takes three parts
    (tmp_path / "walk.mp4").write_bytes(clip)
    (tmp_path / "door.mp4").write_bytes(clip + padding)
    env = os.environ | {"GAITWAY_SERVER": service.address, "GAITWAY_API_KEY": service.api_key}
    out = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    assert re.search(r'"match": {\s+"subject_?[iI]d": "alice"', out)
    assert '"SERVING"' in out
