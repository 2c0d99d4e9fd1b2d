"""Export a network to ONNX, and verify it against PyTorch at several input shapes."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops.core import aten_remainder
from torch import Tensor, nn

from gaitway_models.errors import UserError
from gaitway_models.inference.runtime import Runtime
from gaitway_training.networks.branch import Branch
from gaitway_training.networks.occlusion_detector import FEATURE_CHANNELS, OcclusionDetector

# (clip count, frame count). torch.export specializes an axis whose example size is 0 or 1, so
# the example is long enough for every derived axis, such as frames / 3, to exceed 1.
_EXAMPLE_SHAPE = (2, 19)
_VERIFIED_SHAPES = ((1, 3), (3, 4), (1, 17))
_RELATIVE_TOLERANCE = 1e-3  # of the output's largest absolute value
_OPSET = 18

type Inputs = dict[str, Tensor]
type InputFactory = Callable[[int, int], Inputs]


def export_onnx(network: nn.Module) -> bytes:
    """Serialize `network` with dynamic clip and frame counts.

    Raises:
        UserError: ONNX Runtime's outputs differ from PyTorch's.
    """
    create_inputs: InputFactory
    if isinstance(network, Branch):
        create_inputs = partial(_create_branch_inputs, network)
        output_names, dynamic_axis_count = ["embedding"], 2
    else:
        create_inputs = _create_frame_inputs
        is_detector = isinstance(network, OcclusionDetector)
        output_names = ["feature", "kind_logits"] if is_detector else ["placement"]
        dynamic_axis_count = 1
    content = _export_model(
        network, create_inputs(*_EXAMPLE_SHAPE), output_names, dynamic_axis_count
    )
    _verify_model(content, network, create_inputs)
    return content


def _export_model(
    network: nn.Module, example: Inputs, output_names: list[str], dynamic_axis_count: int
) -> bytes:
    dynamic_axes = dict.fromkeys(range(dynamic_axis_count), torch.export.Dim.DYNAMIC)
    # The exporter warns on every call that torchvision, which no network uses, is not installed.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    program = torch.onnx.export(
        network,
        kwargs=example,
        input_names=list(example),
        output_names=output_names,
        dynamic_shapes=dict.fromkeys(example, dynamic_axes),
        opset_version=_OPSET,
        custom_translation_table={torch.ops.aten.remainder.Scalar: _translate_remainder},
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]  # ONNX Runtime infers intermediate shapes on load
    # The metadata holds stack traces, with paths of the exporting machine.
    for item in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
    return model.SerializeToString()


def _translate_remainder(self: Any, other: Any) -> Any:
    """Translate `tensor % size`. The built-in translation rejects a dynamic size."""
    return aten_remainder(self, opset18.CastLike(other, self))


def _verify_model(content: bytes, network: nn.Module, create_inputs: InputFactory) -> None:
    model = Runtime("cpu").load_model("export", content)
    for shape in _VERIFIED_SHAPES:
        inputs = create_inputs(*shape)
        with torch.no_grad():
            outputs = network(**inputs)
        actual = model.run_batch({name: tensor.numpy() for name, tensor in inputs.items()})
        tensors = outputs if isinstance(outputs, tuple) else (outputs,)
        for name, tensor in zip(model.outputs, tensors, strict=True):
            expected = tensor.numpy()
            tolerance = _RELATIVE_TOLERANCE * abs(expected).max() + 1e-6
            if not np.allclose(actual[name], expected, rtol=0, atol=tolerance):
                raise UserError(f"ONNX and PyTorch disagree on {name} for clips x frames {shape}.")


def _create_frame_inputs(clip_count: int, frame_count: int) -> Inputs:
    return {"frames": _create_pixels(clip_count * frame_count, 64, 64)}


def _create_branch_inputs(branch: Branch, clip_count: int, frame_count: int) -> Inputs:
    frame_shape = (128, 88, 3) if branch.modality == "rgb" else (64, 64)
    inputs = {"frames": _create_pixels(clip_count, frame_count, *frame_shape)}
    specification = branch.input
    if specification.occlusion_frames != 0:
        count = specification.occlusion_frames or frame_count // specification.occlusion_step
        inputs["occlusion"] = _create_pixels(clip_count, count, FEATURE_CHANNELS) / 255
    if knees := specification.knees:
        interval_count = 1 + frame_count // 6
        inputs["knee_strips"] = _create_pixels(clip_count, interval_count, knees.interval, 44, 3)
    return inputs


def _create_pixels(*shape: int) -> Tensor:
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
