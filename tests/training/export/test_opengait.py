"""These checkpoints are built from the published key names and shapes, with random values."""

import os

import pytest
import torch
from torch.nn import functional

from gaitway_models.bundles.bundle import Bundle
from gaitway_training.export.opengait import read_checkpoint
from testing.training import run_training_command


def build_norm_shapes(name, channels):
    keys = ("weight", "bias", "running_mean", "running_var")
    return {f"{name}.{key}": (channels,) for key in keys} | {f"{name}.num_batches_tracked": ()}


def build_gaitset_shapes(narrow=32, medium=64, wide=128):
    stages = {"set_block1.forward_block": (1, narrow, 5)}
    for number, widths in (("2", (narrow, medium, 3)), ("3", (medium, wide, 3))):
        stages |= {f"set_block{number}.forward_block": widths, f"gl_block{number}": widths}
    shapes = {"Head.fc_bin": (62, wide, 256)}
    for name, (inputs, outputs, size) in stages.items():
        shapes[f"{name}.0.conv.weight"] = (outputs, inputs, size, size)
        shapes[f"{name}.2.conv.weight"] = (outputs, outputs, 3, 3)
    return shapes


def build_gaitpart_shapes(is_large=False):
    widths = {0: 32, 2: 32, 5: 64, 7: 64, 10: 128, 12: 128} | (
        {14: 256, 16: 256} if is_large else {}
    )
    shapes, channels = {}, 1
    for index, outputs in widths.items():
        size = 3 if index else 5
        shapes[f"Backbone.forward_block.feature.{index}.conv.weight"] = (
            outputs,
            channels,
            size,
            size,
        )
        channels = outputs
    for name, size in (("conv1d3x1", 1), ("conv1d3x3", 3)):
        for part in range(16):
            shapes[f"TFA.pooling_func.{name}.{part}.0.conv.weight"] = (channels // 4, channels, 3)
            shapes[f"TFA.pooling_func.{name}.{part}.2.conv.weight"] = (
                channels,
                channels // 4,
                size,
            )
    return shapes | {"Head.fc_bin": (16, channels, channels)}


def build_gaitgl_shapes(is_large=False):
    shapes = {"conv3d.0.conv3d.weight": (32, 1, 3, 3, 3), "LTA.0.conv3d.weight": (32, 32, 3, 1, 1)}
    widths = {"A0": 64, "A1": 128, "B2": 128}
    if is_large:
        shapes["conv3d.2.conv3d.weight"] = (32, 32, 3, 3, 3)
        widths = {"A0.0": 64, "A0.1": 64, "A1.0": 128, "A1.1": 128, "B2.0": 256, "B2.1": 256}
    channels = 32
    for name, outputs in widths.items():
        for scope in ("global", "local"):
            shapes[f"GLConv{name}.{scope}_conv3d.conv3d.weight"] = (outputs, channels, 3, 3, 3)
        channels = outputs
    heads = {
        "HPP.p": (1,),
        "Head0.fc_bin": (64, channels, channels),
        "Head1.fc_bin": (64, channels, 5),
    }
    return shapes | heads | build_norm_shapes("Bn", channels)


def build_bnneck_head_shapes():
    heads = {"FCs.fc_bin": (16, 512, 256), "BNNecks.fc_bin": (16, 256, 5)}
    return heads | build_norm_shapes("BNNecks.bn1d", 4096)


def build_basic_block_shapes(name, inputs, outputs):
    shapes = {f"{name}.conv1.weight": (outputs, inputs, 3, 3)}
    shapes |= {f"{name}.conv2.weight": (outputs, outputs, 3, 3)}
    return (
        shapes
        | build_norm_shapes(f"{name}.bn1", outputs)
        | build_norm_shapes(f"{name}.bn2", outputs)
    )


def build_gaitbase_shapes():
    shapes = (
        {"conv1.conv.weight": (64, 1, 3, 3)}
        | build_norm_shapes("bn1", 64)
        | build_basic_block_shapes("layer1.0", 64, 64)
    )
    for layer, channels in ((2, 128), (3, 256), (4, 512)):
        shapes |= build_basic_block_shapes(f"layer{layer}.0", channels // 2, channels)
        shapes |= {f"layer{layer}.0.downsample.0.weight": (channels, channels // 2, 1, 1)}
        shapes |= build_norm_shapes(f"layer{layer}.0.downsample.1", channels)
    return {
        f"Backbone.forward_block.{key}": shape for key, shape in shapes.items()
    } | build_bnneck_head_shapes()


def build_deepgaitv2_shapes(blocks=(1, 1, 1)):
    shapes = {"layer0.forward_block.0.weight": (64, 1, 3, 3)} | build_norm_shapes(
        "layer0.forward_block.1", 64
    )
    shapes |= build_basic_block_shapes("layer1.forward_block.0", 64, 64)
    for layer, channels, count in zip((2, 3, 4), (128, 256, 512), blocks, strict=True):
        shapes |= {f"layer{layer}.0.downsample.0.weight": (channels, channels // 2, 1, 1, 1)}
        shapes |= build_norm_shapes(f"layer{layer}.0.downsample.1", channels)
        for index in range(count):
            name = f"layer{layer}.{index}"
            for conv, inputs in (
                ("conv1", channels if index else channels // 2),
                ("conv2", channels),
            ):
                shapes |= {f"{name}.{conv}.forward_block.0.weight": (channels, inputs, 3, 3)}
                shapes |= build_norm_shapes(f"{name}.{conv}.forward_block.1", channels)
            shapes |= {
                f"{name}.shortcut3d.weight": (channels, channels, 3, 1, 1)
            } | build_norm_shapes(f"{name}.sbn", channels)
    return shapes | build_bnneck_head_shapes()


def save_checkpoint(directory, shapes):
    state = {key: torch.rand(shape) / 10 + 0.01 for key, shape in shapes.items()}
    torch.save({"model": state, "optimizer": {}, "iteration": 1}, directory / "saved.pt")
    return directory / "saved.pt", state


CHECKPOINTS = {
    "gaitset": build_gaitset_shapes(),
    "gaitset_large": build_gaitset_shapes(64, 128, 256),
    "gaitpart": build_gaitpart_shapes(),
    "gaitpart_large": build_gaitpart_shapes(is_large=True),
    "gaitgl": build_gaitgl_shapes(),
    "gaitgl_large": build_gaitgl_shapes(is_large=True),
    "gaitbase": build_gaitbase_shapes(),
    "deepgaitv2": build_deepgaitv2_shapes(),
    "deepgaitv2_deep": build_deepgaitv2_shapes((4, 4, 1)),
}


@pytest.mark.parametrize("backbone", CHECKPOINTS)
def test_read_checkpoint_each_backbone_is_detected_and_loads_strictly(backbone, tmp_path):
    path, _ = save_checkpoint(tmp_path, CHECKPOINTS[backbone])
    settings = read_checkpoint(path, None, False).settings
    assert settings.backbone == backbone
    assert settings.embedding == ("neck" if "gaitgl" in backbone else "head")


def test_read_checkpoint_bnneck_statistics_keep_channel_and_part(tmp_path):
    path, state = save_checkpoint(tmp_path, build_gaitbase_shapes())
    actual = read_checkpoint(path, "neck", False).neck.running_mean.reshape(16, 256)
    assert actual[3, 7] == state["BNNecks.bn1d.running_mean"][7 * 16 + 3]


def test_read_checkpoint_gaitpart_gates_keep_their_parts(tmp_path):
    path, state = save_checkpoint(tmp_path, build_gaitpart_shapes())
    series = torch.randn(1, 16, 128, 5)
    actual = read_checkpoint(path, None, False).backbone.long.gate(series.flatten(1, 2))
    first, second = (state[f"TFA.pooling_func.conv1d3x3.9.{n}.conv.weight"] for n in (0, 2))
    hidden = functional.leaky_relu(functional.conv1d(series[:, 9], first, padding=1))
    expected = functional.conv1d(hidden, second, padding=1).sigmoid()
    assert torch.allclose(actual.reshape(series.shape)[:, 9], expected, atol=1e-5)


def test_import_opengait_valid_checkpoint_writes_uncalibrated_bundle(tmp_path):
    run_training_command(
        "import_opengait",
        save_checkpoint(tmp_path, build_gaitpart_shapes())[0],
        "--out",
        tmp_path / "bundle",
    )
    bundle = Bundle.load_directory(tmp_path / "bundle")
    assert (len(bundle.manifest.gait.parts), bundle.calibrated) == (16, False)


def test_import_opengait_code_in_checkpoint_is_not_executed(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    torch.save({"model": DirectoryCreator()}, tmp_path / "saved.pt")
    output = run_training_command(
        "import_opengait", tmp_path / "saved.pt", "--out", tmp_path / "out", exit_code=2
    )
    assert "not an OpenGait checkpoint" in output
    assert [path.name for path in tmp_path.iterdir()] == ["saved.pt"]
