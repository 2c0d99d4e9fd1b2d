import os

import pytest
from typer.testing import CliRunner

from gaitway.cli.terminal import ExitCode
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.samples.sample import Sample
from gaitway_models.samples.track import Track
from gaitway_training.commands.prepare import app
from gaitway_training.data import open_dataset
from gaitway_training.data.videos import select_sample
from testing.clips import render_walk_video
from testing.datasets import render_subject_silhouettes, write_partition


def run_prepare(videos, output_directory, *options):
    arguments = [str(videos), "--out", str(output_directory), "--workers", "1", *options]
    return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"})


def test_prepare_mixed_inputs_writes_samples_reports_skips_and_resumes(tmp_path):
    videos, output_directory = tmp_path / "videos", tmp_path / "samples"
    for directory in ("Zoë/monday", "empty"):
        (videos / directory).mkdir(parents=True)
    (videos / "Zoë/monday/walk.MP4").write_bytes(render_walk_video(seconds=1.2))
    (videos / "Zoë/broken.mp4").write_bytes(b"not a video")
    (videos / "Zoë/notes.txt").touch()
    (videos / "loose.mp4").touch()
    write_partition(videos, test=["Zoë"])

    first = run_prepare(videos, output_directory)
    assert first.exit_code == 0, first.output
    skipped = {tuple(line.split()[:2]) for line in first.stdout.splitlines()}
    assert skipped >= {
        ("Zoë/broken.mp4", "NOT_A_VIDEO"),
        ("Zoë/notes.txt", "NOT_A_VIDEO"),
        ("loose.mp4", "NO_FOLDER"),
        ("empty", "NO_VIDEOS"),
    }
    assert "1 of 2 videos" in first.stdout
    dataset = open_dataset(output_directory)
    assert [sequence.name for sequence in dataset.walks] == ["Zoë/monday/walk"]
    assert dataset.test_subjects == ["Zoë"]
    assert dataset.walks[0].path.stat().st_mode & 0o077 == 0
    sample = dataset.walks[0].load()
    assert len(sample) >= 20
    assert sample.color is not None

    resumed = run_prepare(videos, output_directory)
    assert "processed 0." in resumed.stdout
    assert "broken.mp4" in resumed.stdout

    (videos / "Zoë/monday/walk.MP4").write_bytes(b"")
    os.utime(videos / "Zoë/monday/walk.MP4", (1e9, 1e9))
    replaced = run_prepare(videos, output_directory, "--retry")
    assert "processed 2." in replaced.stdout
    assert replaced.exit_code == ExitCode.UNUSABLE_MEDIA
    assert not list(output_directory.rglob("*.sample"))


@pytest.mark.parametrize(
    ("source", "output_name", "message"),
    [("absent", "out", "does not exist"), ("a", "out", "no videos"), ("a", "a/out", "outside")],
)
def test_prepare_invalid_directory_reports_cause(tmp_path, source, output_name, message):
    (tmp_path / "a").mkdir()
    result = run_prepare(tmp_path / source, tmp_path / output_name)
    assert result.exit_code == ExitCode.BAD_INPUT
    assert message in result.stderr


def test_select_sample_several_usable_tracks_requires_use_longest():
    short, long = Sample(render_subject_silhouettes("a")), Sample(render_subject_silhouettes("b"))
    standing = Track(3, 0, 9, refusal=AcquisitionError(Reason.STANDING_STILL, "No motion."))
    tracks = [Track(1, 0, 1, sample=short), Track(2, 1, 4, sample=long), standing]
    assert select_sample(tracks, use_longest=True) is long
    assert select_sample([tracks[0], standing], use_longest=False) is short
    with pytest.raises(AcquisitionError, match="2 usable tracks"):
        select_sample(tracks, use_longest=False)
    with pytest.raises(AcquisitionError, match="No motion"):
        select_sample([standing], use_longest=True)
