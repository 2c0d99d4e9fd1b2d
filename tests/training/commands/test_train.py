import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from gaitway import Silhouettes
from gaitway_models.bundles.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.samples.codec import decode_sample, encode_sample
from gaitway_server.subprocess_server import run_server_subprocess
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.layers import PartLinear
from gaitway_training.networks.settings import BranchNetwork
from gaitway_training.recipe import Losses, Schedule
from gaitway_training.run_record import RunRecord
from gaitway_training.training.distributed import DistributedContext
from gaitway_training.training.optimizers import build_optimizers
from gaitway_training.training.tasks import BranchTask
from gaitway_training.weights import load_network
from testing.server import LOW_CPU_OPTIONS, connect_client
from testing.training import RECIPE_DIRECTORY, run_training_command, write_recipe

OCCLUSION_AWARE_NETWORK = {
    "neck": "bnneck",
    "awareness": {"module": "deferred_concat"},
    "restore": True,
}


def load_weights(run, stage="gait"):
    return load_network(run, stage).state_dict()


def are_weights_equal(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def load_sample(sample_directory, subject_index, sequence_index=0):
    return decode_sample(
        (sample_directory / f"{subject_index:02}" / f"{sequence_index}.sample").read_bytes()
    )


def load_silhouettes(sample_directory, subject_index):
    return Silhouettes(load_sample(sample_directory, subject_index).silhouettes)


@pytest.mark.parametrize(
    "backbone", ["compact", "gaitset", "gaitpart", "gaitgl", "gaitbase", "deepgaitv2"]
)
def test_backbone_overfits_small_dataset_and_serves_after_export(
    backbone, sample_directory, tmp_path
):
    for subject_index in range(3):
        (directory := tmp_path / "few" / str(subject_index)).mkdir(parents=True)
        for sequence_index in range(2):
            short_sample = load_sample(
                sample_directory, subject_index, sequence_index
            ).select_frames(np.arange(3))
            (directory / f"{sequence_index}.sample").write_bytes(encode_sample(short_sample))
    recipe = write_recipe(
        tmp_path,
        {"backbone": backbone},
        sampling={"batch": "3x2", "frames": 3},
        losses={"triplet": 0, "contrastive": 1},
        schedule={"steps": 8, "optimiser": "adam", "rate": 0.0005, "decay": 0},
    )
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    output = run_training_command("train", recipe, "--data", tmp_path / "few", "--out", run)
    losses = [float(loss) for loss in re.findall(r"contrastive ([\d.]+)", output)]
    assert losses[-1] < losses[0] / 3

    assert "no thresholds" in run_training_command("export", run, "--out", bundle)
    with (
        run_server_subprocess(tmp_path / "data", "--bundle", bundle, *LOW_CPU_OPTIONS) as server,
        connect_client(server) as client,
    ):
        for subject_index in range(3):
            client.enroll(str(subject_index), load_silhouettes(sample_directory, subject_index))
        track = client.identify(load_silhouettes(sample_directory, 1)).tracks[0]
    assert track.candidates[0].subject_id == "1"
    assert track.match is None
    assert "gaitway calibrate" in track.decision.note


def test_train_resumed_run_gives_identical_weights(sample_directory, tmp_path):
    stage = {
        "sampling": {
            "batch": "4x2",
            "frames": 3,
            "new_builds": 0.5,
            "synthetic_batches": 0.5,
            "synthetic_people": 0.5,
            "synthetic_subjects": 3,
        },
        "augmentation": {"occlude": 0.7, "soften": 0.5, "viewpoint": 0.5, "site_defect": 0.5},
        "losses": {"cross_entropy": 1},
    }
    train_arguments = (
        "train",
        write_recipe(tmp_path, OCCLUSION_AWARE_NETWORK, steps=4, **stage),
        "--data",
        sample_directory,
        "--out",
    )
    run_training_command(*train_arguments, tmp_path / "uninterrupted")
    assert "Stopped" in run_training_command(*train_arguments, tmp_path / "resumed", "--minutes", 0)
    assert not are_weights_equal(
        load_weights(tmp_path / "uninterrupted"), load_weights(tmp_path / "resumed")
    )
    assert "gait 1/4" not in run_training_command(
        *train_arguments, tmp_path / "resumed", "--workers", 1
    )
    assert are_weights_equal(
        load_weights(tmp_path / "uninterrupted"), load_weights(tmp_path / "resumed")
    )


def test_export_crashed_run_uses_last_checkpoint(sample_directory, tmp_path, monkeypatch):
    def raise_os_error(process):
        raise OSError("Killed")

    recipe, run = write_recipe(tmp_path), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(DistributedContext, "wait_for_all", raise_os_error)
        run_training_command(
            "train", recipe, "--data", sample_directory, "--out", run, "--minutes", 0, exit_code=2
        )
    assert "Wrote bundle" in run_training_command("export", run, "--out", tmp_path / "bundle")


@pytest.mark.parametrize("held_out", [["Alice", "Bob"], 7, 4])
def test_train_too_few_held_out_subjects_warns_before_first_step(
    held_out, sample_directory, tmp_path
):
    recipe = write_recipe(tmp_path, steps=1, top_level={"held_out": held_out})
    output = run_training_command(
        "train", recipe, "--data", sample_directory, "--out", tmp_path / "run"
    )
    assert output.index("Thresholds need 5") < output.index("gait 1/1")


def test_train_stage_without_trained_detector_fails(sample_directory, tmp_path):
    options = "--data", sample_directory, "--out", tmp_path, "--only", "gait"
    assert "Train that first" in run_training_command(
        "train", RECIPE_DIRECTORY / "default.yaml", *options, exit_code=2
    )


def test_train_with_detector_and_held_out_options_overrides_the_recipe(sample_directory, tmp_path):
    detector = {"sampling": {"batch": "2x2"}, "schedule": {"steps": 1}}
    recipe = write_recipe(
        tmp_path, OCCLUSION_AWARE_NETWORK, steps=1, top_level={"held_out": 6, "detector": detector}
    )
    run = tmp_path / "run"
    options = "--detector", DEFAULT_BUNDLE, "--held-out", 0
    run_training_command("train", recipe, "--data", sample_directory, "--out", run, *options)
    assert are_weights_equal(
        load_weights(run, "detector"), load_weights(DEFAULT_BUNDLE, "detector")
    )
    assert len(RunRecord.read_json(run).trained_on) == 12


def test_muon_update_of_each_part_is_near_orthogonal():
    head = PartLinear(3, 16, 8)
    before = head.weight.detach().clone()
    random = torch.randn(3, 16, 8, generator=torch.Generator().manual_seed(0))
    head.weight.grad = (
        random * torch.logspace(-1, 0, 8) * torch.tensor([1, 1e2, 1e4])[:, None, None]
    )
    model = torch.nn.Sequential(head, torch.nn.BatchNorm1d(8))
    muon, _ = build_optimizers(model, Schedule(steps=1, muon_rate=1, muon_heads=True))
    muon.step()
    singular_values = torch.linalg.svdvals(head.weight.detach() - before)
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.3


def test_train_different_recipe_does_not_overwrite_run(sample_directory, tmp_path):
    options = ("--data", sample_directory, "--out", tmp_path / "run")
    run_training_command("train", write_recipe(tmp_path), *options)
    before = (tmp_path / "run" / "run.json").read_bytes(), load_weights(tmp_path / "run")
    assert "another recipe" in run_training_command(
        "train", write_recipe(tmp_path, OCCLUSION_AWARE_NETWORK), *options, exit_code=2
    )
    assert (tmp_path / "run" / "run.json").read_bytes() == before[0]
    assert are_weights_equal(load_weights(tmp_path / "run"), before[1])


def test_branch_task_keeps_detector_frozen():
    network = Branch(
        BranchNetwork.model_validate({"backbone": "compact", **OCCLUSION_AWARE_NETWORK})
    )
    task = BranchTask(network, Losses(), load_network(DEFAULT_BUNDLE, "detector"), 2).train()
    optimizers = build_optimizers(task, Schedule(steps=2, weight_decay=0.1))
    initial_weight = network.deferred.mix[0].weight.detach().clone()
    frames = torch.randint(256, (4, 3, 64, 64), dtype=torch.uint8)
    batch = {"frames": frames, "observed": frames, "visibility": torch.ones(4, 32)}
    for _ in range(2):
        task({**batch, "label": torch.tensor([0, 0, 1, 1])})["triplet"].backward()
        for optimizer in optimizers:
            optimizer.step()
    assert are_weights_equal(task.detector.state_dict(), load_weights(DEFAULT_BUNDLE, "detector"))
    assert not torch.equal(network.deferred.mix[0].weight[:, -64:], initial_weight[:, -64:])


def test_train_two_processes_match_single_process(sample_directory, tmp_path):
    schedule = {"steps": 2, "optimiser": "sgd", "rate": 0.1}
    network = {"backbone": "gaitset", "standardise": True}
    recipe = write_recipe(tmp_path, network, schedule=schedule)
    train_arguments = ["train", recipe, "--data", sample_directory, "--out"]
    run_training_command(*train_arguments, tmp_path / "one")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    arguments = [*torchrun, *loopback, "-m", "gaitway", *train_arguments, tmp_path / "two"]
    subprocess.run(arguments, check=True, env=environment, timeout=300)
    write_recipe(tmp_path, network, schedule={**schedule, "rate": 1e-12})
    run_training_command(*train_arguments, tmp_path / "start")
    one, two, start = (
        load_weights(tmp_path / run)["head.weight"] for run in ("one", "two", "start")
    )
    assert (two - one).norm() < 0.2 * (start - one).norm()
    one, two = (load_weights(tmp_path / run)["standardiser.nuisance"] for run in ("one", "two"))
    assert torch.isclose(two.square().sum(), one.square().sum(), rtol=0.1)


def test_train_from_bundle_keeps_weights_and_exports_its_rgb_branch(sample_directory, tmp_path):
    network = load_network(DEFAULT_BUNDLE, "gait").settings.model_dump(exclude_defaults=True)
    schedule = {"steps": 1, "rate": 1e-6, "muon_rate": 1e-6}
    recipe = write_recipe(tmp_path, network, schedule=schedule, top_level={"held_out": 6})
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    output = run_training_command(
        "train", recipe, "--data", sample_directory, "--out", run, "--start-from", DEFAULT_BUNDLE
    )
    assert "held_out/rank_1" in output
    assert f"--with {DEFAULT_BUNDLE} --out" in output
    assert list((run / "tensorboard" / "gait").iterdir())
    shipped = load_weights(DEFAULT_BUNDLE)["head.weight"]
    assert torch.allclose(load_weights(run)["head.weight"], shipped, atol=1e-4)

    output = run_training_command("export", run, "--out", bundle, "--with", DEFAULT_BUNDLE)
    assert "24 sequences of 6 people" in output
    assert Bundle.load_directory(bundle).manifest.calibration.rgb.people == 6
    assert Bundle.load_directory().manifest.terms in Bundle.load_directory(bundle).manifest.terms
    assert "not empty" in run_training_command("export", run, "--out", bundle, exit_code=2)


def test_export_excludes_source_run_training_subjects_from_calibration(sample_directory, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    run_training_command(
        "train", write_recipe(tmp_path), "--data", sample_directory, "--out", first
    )
    recipe = write_recipe(tmp_path, top_level={"held_out": 6})
    run_training_command(
        "train", recipe, "--data", sample_directory, "--out", second, "--start-from", first
    )
    assert "no thresholds" in run_training_command("export", second, "--out", tmp_path / "bundle")


def test_train_with_added_part_keeps_existing_part_weights(sample_directory, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    run_training_command(
        "train", write_recipe(tmp_path), "--data", sample_directory, "--out", first
    )
    schedule = {"steps": 1, "rate": 1e-9, "optimiser": "sgd"}
    recipe = write_recipe(tmp_path, {"knees": {}}, schedule=schedule)
    run_training_command(
        "train", recipe, "--data", sample_directory, "--out", second, "--start-from", first
    )
    before, after = (load_weights(run)["head.weight"] for run in (first, second))
    assert len(after) == len(before) + 1
    assert torch.allclose(after[:-1], before, atol=1e-6)


def test_calibrate_changes_thresholds_and_keeps_bundle_id(sample_directory, tmp_path):
    output = run_training_command(
        "calibrate", "--data", sample_directory, "--out", tmp_path / "site"
    )
    site, shipped = Bundle.load_directory(tmp_path / "site"), Bundle.load_directory()
    assert site.id == shipped.id
    assert site.manifest.calibration.gait.people == 12
    assert site.manifest.calibration != shipped.manifest.calibration
    assert re.search(r"Rate +Before +After", output)
    fpir_line = next(line for line in output.splitlines() if "FPIR" in line)
    _, fpir_after = re.findall(r"([\d.]+)% \(", fpir_line)
    assert float(fpir_after) < 3


def test_calibrate_too_few_subjects_writes_no_bundle(sample_directory, tmp_path):
    options = ("--data", sample_directory, "--out", tmp_path / "site", "--people", "00-02")
    assert "at least 5 people" in run_training_command("calibrate", *options, exit_code=2)
    assert not list(tmp_path.iterdir())
