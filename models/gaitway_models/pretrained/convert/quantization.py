"""INT8 quantization of the detector. The segmenter is not quantized: that degrades its masks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import gaitway_models.inference.runtime  # noqa: F401  # turns telemetry off before ONNX Runtime loads
from gaitway_models.arrays import Pixels
from gaitway_models.synthetic import Person, Scene, Shot, Walker, render_frames

_SCENE_COUNT = 6
_CONTRAST_GAIN = 2.5


def quantize_detector(source: Path, target: Path) -> None:
    """Quantize the backbone statically, on synthetic scenes, and the transformer dynamically.

    Weights have 7 bits, since sums of 8-bit products overflow on CPUs without VNNI. The
    prediction heads stay in float32: quantized, they make small people's boxes 30% too tall.
    """
    from onnxruntime import quantization

    nodes = onnx.load(source).graph.node
    backbone_end = max(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    decoder_end = max(i for i, node in enumerate(nodes) if node.op_type == "LayerNormalization")
    quantization.quantize_static(
        source,
        target,
        _CalibrationReader(),
        quant_format=quantization.QuantFormat.QOperator,
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
        nodes_to_quantize=[node.name for node in nodes[: backbone_end + 1]],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
    quantization.quantize_dynamic(
        target,
        target,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=[node.name for node in nodes[decoder_end:]],
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


class _CalibrationReader:
    """Supplies the calibration images to ONNX Runtime's quantizer."""

    def __init__(self) -> None:
        self._inputs = ({"picture": image[None]} for image in _render_calibration_images())

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._inputs, None)


def _render_calibration_images() -> Iterator[Pixels]:
    for seed in range(_SCENE_COUNT):
        shot = Shot.from_seed(seed, seconds=0.04)
        scene = Scene(
            (Person(Walker.from_seed(seed)),), shot, width=192, height=192, noise=2 + seed
        )
        image = next(render_frames(scene))
        yield image
        yield np.clip((image - image.mean()) * _CONTRAST_GAIN + 128, 0, 255).astype(np.uint8)
