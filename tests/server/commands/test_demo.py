"""`gaitway demo`, as a new user runs it."""

import os
import re
import subprocess
import sys

from testing.server import write_exact_match_bundle


def run_demo(*options, **variables):
    command = [sys.executable, "-m", "gaitway", "demo", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def parse_labels(output):
    rows = (re.split(r"\s{2,}", line.strip()) for line in output.splitlines())
    return {row[0]: row[2] for row in rows if re.fullmatch(r"\w+\.mp4", row[0])}


def test_demo_identifies_enrolled_subjects_and_rejects_non_mated_probe(tmp_path):
    data_dir = tmp_path / "the user's own"

    result = run_demo("--keep", tmp_path / "clips", GAITWAY_DATA_DIR=str(data_dir))

    assert result.returncode == 0, result.stdout + result.stderr
    assert parse_labels(result.stdout) == {
        "clear.mp4": "alice",
        "crate.mp4": "bob",
        "stranger.mp4": "unknown",
    }
    assert "synthetic" in result.stdout
    assert "gaitway serve" in result.stdout
    assert len(list((tmp_path / "clips").glob("*.mp4"))) == 6
    assert not data_dir.exists()


def test_demo_reports_wrong_identification(tmp_path):
    result = run_demo("--bundle", write_exact_match_bundle(tmp_path).directory)

    assert result.returncode == 7
    assert set(parse_labels(result.stdout).values()) == {"unknown"}
    assert "did not get the right answer: clear, crate." in result.stderr


def test_demo_keep_existing_clip_is_not_overwritten(tmp_path):
    (tmp_path / "alice.mp4").write_text("mine")

    result = run_demo("--keep", tmp_path)

    assert (result.returncode, (tmp_path / "alice.mp4").read_text()) == (2, "mine")
    assert "alice.mp4" in result.stderr
