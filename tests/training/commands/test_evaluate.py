import csv
import json
import re
import shutil
from base64 import b64decode
from xml.etree import ElementTree

import pytest
from PIL import Image
from typer.testing import CliRunner

from gaitway.cli.terminal import ExitCode
from gaitway_models.synthetic import compute_ground_truth_boxes, render_frames
from gaitway_training.commands.evaluate import app
from testing.clips import ALICE, BOB, create_walk_scene, render_walk_video
from testing.datasets import render_subject_silhouettes, write_pickle, write_tree
from testing.tiny_bundle import write_tiny_bundle

CASIA_B_SEQUENCES = [
    f"{condition}/{view}" for condition in ("nm-01", "nm-05", "cl-01") for view in ("000", "090")
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_tiny_bundle(tmp_path_factory.mktemp("bundle")).directory


@pytest.fixture
def casia_b(tmp_path):
    return write_tree(tmp_path / "casia", ["075", "076"], CASIA_B_SEQUENCES)


def run_evaluate(data, protocol, bundle, *options):
    arguments = ["--data", data, "--protocol", protocol, *options]
    arguments += ["--bundle", bundle] if bundle else []
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "200"})


def run_experiments(*arguments):
    result = run_evaluate(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["studies"]


def test_evaluate_with_out_writes_tables_json_and_self_contained_report(casia_b, bundle, tmp_path):
    write_pickle(casia_b / "076/cl-01/<script>", "not an array")
    result = run_evaluate(casia_b, "casia-b", bundle, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert re.search(r"NM +gait +4 +100\.0", result.stdout)
    assert "no thresholds" in result.stderr

    (experiment,) = json.loads((tmp_path / "out/results.json").read_text())["studies"]
    assert experiment["mean"]["closed_set"]["CL"]["gait"]["views"]["090"] == {
        "000": 100,
        "090": 100,
    }
    assert [each["walk"] for each in experiment["refused"]] == ["076/cl-01/<script>"]
    assert "open_set" not in experiment["mean"]

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Rank-1 by view" in page
    assert "076/cl-01/&lt;script&gt;" in page
    assert "<script" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    charts = [b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in sources]
    assert [ElementTree.fromstring(chart).tag[-3:] for chart in charts] == ["svg", "svg"]


def test_evaluate_several_draws_reports_mean_and_std(casia_b, bundle):
    (experiment,) = run_experiments(casia_b, "casia-b-occluded", bundle, "--draws", 2)
    assert (experiment["occlusion"], experiment["draws"]) == ("consistent", 2)
    assert (
        experiment["mean"]["closed_set"]["NM"]["gait"]["eer"] > 0
    )  # without occlusion, the sequences are identical
    assert "eer" in experiment["deviation"]["closed_set"]["NM"]["gait"]


def test_evaluate_occlusion_preset_runs_one_experiment_per_setting(casia_b, bundle):
    experiments = run_experiments(
        casia_b, "casia-b", bundle, "--occlusion", "mismatched", "--draws", 1
    )
    assert [experiment["occlusion"] for experiment in experiments] == [
        "corner/horizontal",
        "corner/vertical",
    ]


def test_evaluate_grew_gives_local_metrics_and_submission(tmp_path, bundle):
    data = write_tree(tmp_path / "grew", ["20001", "20002"], ["01/aa", "02/bb"])
    write_tree(data, ["00001train"], ["00/cc"])
    write_pickle(data / "probe/03/valid", render_subject_silhouettes("20002"))
    write_pickle(data / "probe/03/blank", 0 * render_subject_silhouettes("20002"))
    (experiment,) = run_experiments(data, "grew", bundle)
    assert experiment["mean"]["closed_set"]["all"]["gait"]["probes"] == 2

    assert run_evaluate(data, "grew-submission", bundle, "--out", tmp_path).exit_code == 0
    header, blank, valid = csv.reader((tmp_path / "submission.csv").read_text().splitlines())
    assert (header[:2], header[-1]) == (["videoId", "rank1"], "rank20")
    assert blank == ["blank", *["0"] * 20]
    assert valid == ["valid", "20002", "20002", "20001", "20001", *["0"] * 16]


def test_evaluate_video_directories_counts_failure_to_acquire_as_miss(tmp_path):
    for subject_id, seed in {"alice": ALICE, "bob": BOB}.items():
        (tmp_path / "gallery" / subject_id).mkdir(parents=True)
        (tmp_path / "gallery" / subject_id / "walk.mp4").write_bytes(
            render_walk_video(seed, seconds=1.2)
        )
    shutil.copytree(tmp_path / "gallery/bob", tmp_path / "probe/bob")
    (tmp_path / "probe/bob/empty.mp4").touch()
    (experiment,) = run_experiments(tmp_path, "folders", None)
    ranks = {name: each["rank_1"] for name, each in experiment["mean"]["closed_set"]["all"].items()}
    assert ranks == {"gait": 50, "rgb": 50, "fused": 50}
    assert experiment["mean"]["open_set"]["matched_rightly"] == 50
    assert [each["reason"] for each in experiment["refused"]] == ["EMPTY_MEDIA"]


def test_evaluate_color_stills_reports_only_rgb(tmp_path):
    for seed in (ALICE, BOB):
        scene = create_walk_scene(seed, seconds=0.04)
        box = compute_ground_truth_boxes(scene)[0][0]
        edges = box.left - 6, box.top - 6, box.left + box.width + 6, box.top + box.height + 6
        still = Image.fromarray(next(render_frames(scene))).crop(edges)
        (tmp_path / str(seed)).mkdir()
        for camera in ("01", "02"):
            still.save(tmp_path / str(seed) / f"{camera}_1.png")
    (experiment,) = run_experiments(tmp_path, "colour-stills", None)
    assert {
        name: each["rank_1"] for name, each in experiment["mean"]["closed_set"]["all"].items()
    } == {"rgb": 100}


@pytest.mark.parametrize(
    ("protocol", "options", "message"),
    [
        ("kth", [], "SUBJECT/d1/pass-1.mp4"),
        ("folders", [], "gallery and probe"),
        ("grew-submission", [], "--out"),
        ("colour-stills", ["--occlusion", "top"], "takes no --occlusion"),
        ("casia-b", ["--occlusion", "fog"], "unknown occlusion 'fog'"),
        ("casia-b", ["--people", "001"], "from '075' to '076'"),
        ("casia-b", ["--partition", "absent.json"], "partition file"),
    ],
)
def test_evaluate_invalid_option_reports_cause(casia_b, bundle, protocol, options, message):
    result = run_evaluate(casia_b, protocol, bundle, *options)
    assert result.exit_code == ExitCode.BAD_INPUT
    assert message in result.stderr
