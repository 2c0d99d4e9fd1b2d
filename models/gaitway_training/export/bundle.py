"""Write a bundle from trained networks."""

from collections.abc import Mapping
from pathlib import Path

from torch import nn

from gaitway_models.bundles import manifest
from gaitway_models.bundles.bundle import Bundle, describe_file
from gaitway_models.files import write_atomically
from gaitway_training.export.onnx_export import export_onnx
from gaitway_training.networks.branch import Branch
from gaitway_training.recipe import STAGES, StageName
from gaitway_training.weights import copy_weights_as_float16, get_weights_path, load_network


def gather_weights(directory: Path, *sources: Path) -> dict[StageName, Path]:
    """Copy each stage's network from the first of `sources` that has it.

    A run's weights are converted to float16. A bundle's weights and ONNX file are copied unchanged.

    Returns:
        The run or bundle directory that each stage came from.
    """
    origins: dict[StageName, Path] = {}
    for stage in STAGES:
        source = next((path for path in sources if get_weights_path(path, stage).exists()), None)
        if source is None:
            continue
        origins[stage] = source
        if _get_onnx_path(source, stage).exists():
            Bundle.load_directory(source)  # verifies the ONNX files' hashes
            for get_path in (get_weights_path, _get_onnx_path):
                write_atomically(get_path(directory, stage), get_path(source, stage).read_bytes())
        else:
            copy_weights_as_float16(source, directory, stage)
    return origins


def write_bundle(directory: Path, metadata: Mapping[str, object]) -> Bundle:
    """Export the weights in `directory` as an uncalibrated bundle, described by `metadata`."""
    gait = _export_branch(directory, "gait", gait_network := load_network(directory, "gait"))
    rgb = None
    if get_weights_path(directory, "rgb").exists():
        rgb = _export_branch(directory, "rgb", load_network(directory, "rgb"))
    assert isinstance(gait_network, Branch)
    detector = locator = None
    if get_weights_path(directory, "detector").exists():
        detector = _write_onnx(directory, "detector", load_network(directory, "detector"))
    if gait_network.settings.restore:
        locator = _write_onnx(directory, "locator", load_network(directory, "locator"))
    networks = {"gait": gait, "rgb": rgb, "occlusion_detector": detector, "locator": locator}
    return Bundle.write_manifest(
        directory, manifest.Manifest.model_validate({**metadata, **networks})
    )


def _export_branch(directory: Path, stage: StageName, network: nn.Module) -> manifest.Branch:
    assert isinstance(network, Branch)
    return manifest.Branch(
        file=_write_onnx(directory, stage, network),
        input=network.input,
        parts=network.spans,
        channels=network.channels,
        distance=network.settings.distance,
    )


def _write_onnx(directory: Path, stage: StageName, network: nn.Module) -> manifest.OnnxFile:
    path = _get_onnx_path(directory, stage)
    if not path.exists():
        write_atomically(path, export_onnx(network))
    return describe_file(path)


def _get_onnx_path(directory: Path, stage: StageName) -> Path:
    return directory / f"{stage}.onnx"
