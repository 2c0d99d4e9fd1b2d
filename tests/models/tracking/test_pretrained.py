import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gaitway_models.inference.runtime import Runtime
from gaitway_models.media import Frame
from gaitway_models.pipeline import load_track_extractor
from gaitway_models.pretrained import ModelRegistry, ModelsError, cache, fetch_models, sources
from gaitway_models.segmentation.base import segment_person
from gaitway_models.synthetic import compute_ground_truth_boxes, render_frames
from testing.clips import create_walk_scene
from tests.models.tracking.test_tracks import convert_box

CPU = Runtime("cpu", threads=1)


@pytest.fixture
def models_copy(tmp_path):
    """A filled directory of its own, whose models are links."""
    for path in fetch_models().glob("*.onnx"):
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "models.json").write_bytes((fetch_models() / "models.json").read_bytes())
    return tmp_path


@pytest.fixture
def conversions(monkeypatch):
    """Stands in for the downloads and the slow converter, and counts its runs."""
    runs = []

    def convert(detr, blazepose, out):
        runs.append(out)
        time.sleep(0.05)
        for name in (cache.DETECTOR_FILE, cache.CPU_DETECTOR_FILE, cache.SEGMENTER_FILE):
            (out / name).write_text(name)

    monkeypatch.setattr(sources.Source, "fetch_file", lambda self, directory, staging: staging)
    monkeypatch.setattr(cache, "_run_converter", convert)
    return runs


def test_fetch_models_concurrent_calls_convert_once(tmp_path, conversions):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fetch_models, [tmp_path / "new"] * 4)) == {tmp_path / "new"}
    assert len(conversions) == 1
    ModelRegistry.read_directory(tmp_path / "new").segmenter.verify_file(tmp_path / "new")


def test_fetch_models_other_revision_converts_again(tmp_path, conversions, monkeypatch):
    fetch_models(tmp_path)
    monkeypatch.setattr(cache, "REVISION", cache.REVISION + 1)
    assert ModelRegistry.read_directory(fetch_models(tmp_path)).revision == cache.REVISION
    assert len(conversions) == 2


def test_fetch_models_failed_download_leaves_no_files(tmp_path, monkeypatch):
    def offline(staging):
        (staging / "half").write_text("of a file")
        raise OSError("no route")

    monkeypatch.setattr(cache, "DETR", replace(sources.DETR, download=offline))
    with pytest.raises(ModelsError, match=r"(?s)DETR.*no route.*fetch-models"):
        fetch_models(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_fetch_models_wrong_source_hash_raises(tmp_path):
    (tmp_path / "model.safetensors").write_text("something else")
    with pytest.raises(ModelsError, match="is not the published DETR"):
        fetch_models(tmp_path)


def test_fetch_models_unwritable_directory_names_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelsError, match="GAITWAY_MODELS_DIR"):
        fetch_models(tmp_path / "file" / "models")


def test_load_track_extractor_corrupt_model_raises(models_copy):
    (models_copy / "blazepose.onnx").unlink()
    with pytest.raises(ModelsError, match="is missing"):
        load_track_extractor(CPU, models_copy)
    (models_copy / "blazepose.onnx").write_text("cut off")
    with pytest.raises(ModelsError, match="does not match its hash"):
        load_track_extractor(CPU, models_copy)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is not valid"),
        ('{"detector": {"file": "detr-int8-v2.onnx"}}', "body Field required"),
        ('{"detector": {"file": "x"}, "body": {"file": "models.json"}}', "not an ONNX model"),
        (
            '{"detector": {"file": "x"}, "body": {"file": "detr-int8-v2.onnx"}}',
            "must have the input crop",
        ),
    ],
)
def test_load_track_extractor_invalid_registry_names_cause(models_copy, content, message):
    (models_copy / "models.json").write_text(content)
    with pytest.raises(ModelsError, match=message):
        load_track_extractor(CPU, models_copy)


def test_load_track_extractor_float_detector_matches_int8(models_copy, extractor):
    own = {"detector": {"file": "detr.onnx"}, "body": {"file": "blazepose.onnx"}}
    (models_copy / "models.json").write_text(json.dumps(own), encoding="utf-8-sig", newline="\r\n")
    scene = create_walk_scene(seconds=0.04, width=400)
    frame = Frame.from_rgb(0, next(render_frames(scene)))
    (exact,), (quantised,) = (
        f.detector.detect_people(frame) for f in (load_track_extractor(CPU, models_copy), extractor)
    )
    assert exact.compute_iou(convert_box(compute_ground_truth_boxes(scene)[0][0])) > 0.7
    assert exact.compute_iou(quantised) > 0.8


def test_fetch_models_command_verifies_without_writing(models_copy):
    def run():
        command = [sys.executable, "-m", "gaitway", "fetch-models"]
        environment = os.environ | {"GAITWAY_MODELS_DIR": str(models_copy)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    before = set(models_copy.iterdir())
    assert str(models_copy) in run().stdout
    assert set(models_copy.iterdir()) == before
    (models_copy / "detr.onnx").unlink()
    failed = run()
    assert failed.returncode == 2
    assert "detr.onnx is missing" in failed.stderr and "Traceback" not in failed.stderr


def test_fetch_models_outdated_file_name_converts_again(tmp_path, conversions, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "CPU_DETECTOR_FILE", "detr-int8.onnx")
        fetch_models(tmp_path)
    assert (
        ModelRegistry.read_directory(fetch_models(tmp_path)).cpu_detector.file
        == cache.CPU_DETECTOR_FILE
    )
    assert len(conversions) == 2


def test_load_track_extractor_registry_thresholds_reach_the_models(models_copy, extractor):
    registry = {
        "detector": {"file": "detr-int8-v2.onnx", "licence": "x", "score_threshold": 0.9999999},
        "body": {"file": "blazepose.onnx", "input_size": [256, 192]},
    }
    (models_copy / "models.json").write_text(json.dumps(registry))
    configured = load_track_extractor(CPU, models_copy)
    frame = Frame.from_rgb(0, next(render_frames(create_walk_scene(seconds=0.04))))
    (box,) = extractor.detector.detect_people(frame)
    assert configured.detector.detect_people(frame) == []
    observation = segment_person(configured.segmenter, frame, box)
    assert observation.mask.shape == (256, 192) and observation.box.compute_iou(box) > 0.7
    assert configured.segmenter.segmenter_id == extractor.segmenter.segmenter_id
