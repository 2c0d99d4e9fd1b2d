"""A valid bundle of a few kilobytes and samples that it discriminates, for storage tests."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from gaitway_models.bundles.bundle import Bundle, describe_file
from gaitway_models.bundles.manifest import (
    Branch,
    BranchInput,
    Calibration,
    Manifest,
    NonMatedDistribution,
    Normalization,
)
from gaitway_models.samples.sample import Sample

PART_COUNT = 4
CHANNEL_COUNT = 16


def write_tiny_bundle(directory, seed=0, name="tiny", calibrated=False):
    """Write a bundle whose gait network randomly projects each quarter of the mean silhouette."""
    directory.mkdir(parents=True, exist_ok=True)
    weights = np.random.default_rng(seed).normal(size=(64, CHANNEL_COUNT)).astype(np.float32)
    constants = {"weights": (weights - weights.mean(axis=0)) / 255, "shape": np.array([-1, 4, 64])}
    nodes = [
        helper.make_node("Cast", ["frames"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["mean"], axes=[1]),
        helper.make_node("AveragePool", ["mean"], ["cells"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Reshape", ["cells", "shape"], ["parts"]),
        helper.make_node("MatMul", ["parts", "weights"], ["embedding"]),
    ]
    graph = helper.make_graph(
        nodes,
        "gait",
        [helper.make_tensor_value_info("frames", TensorProto.UINT8, ["B", "T", 64, 64])],
        [
            helper.make_tensor_value_info(
                "embedding", TensorProto.FLOAT, ["B", PART_COUNT, CHANNEL_COUNT]
            )
        ],
        [numpy_helper.from_array(value, key) for key, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (directory / "gait.onnx").write_bytes(model.SerializeToString())
    gait = Branch(
        file=describe_file(directory / "gait.onnx"),
        input=BranchInput(),
        parts=[(part / PART_COUNT, (part + 1) / PART_COUNT) for part in range(PART_COUNT)],
        channels=CHANNEL_COUNT,
        distance="euclidean",
    )
    non_mated = NonMatedDistribution(overlaps=[1], locations=[22], spreads=[2], people=2, walks=2)
    # Patterns have no body shape, so their shape sensitivity must not lower any score.
    normalization = Normalization(sensitivity_ratio=1e6)
    calibration = Calibration(data="Patterns", gait=non_mated, normalization=normalization)
    manifest = Manifest(
        name=name,
        description="For tests",
        training_data="None",
        terms="Apache-2.0",
        gait=gait,
        calibration=calibration if calibrated else None,
    )
    return Bundle.write_manifest(directory, manifest)


def create_pattern_sample(subject_seed, sequence_seed=0):
    """Return a random block pattern seeded by `subject_seed`, with 3% of its cells flipped.

    `sequence_seed` selects the flipped cells.
    """
    cells = np.random.default_rng([subject_seed]).random((16, 16)) < 0.5
    cells ^= np.random.default_rng([subject_seed, sequence_seed + 1]).random((16, 16)) < 0.03
    frame = np.kron(cells, np.full((4, 4), 255)).astype(np.uint8)
    return Sample(np.stack([frame] * 3))
