"""BlazePose (Bazarevsky et al. 2020), from its TensorFlow Lite file to ONNX.

Three changes make it faster. Channels are padded to whole vector registers;
the mask is read out at half size; and landmarks come from the heat maps, so the crop need
not be square.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite

from gaitway_models.arrays import Floats
from gaitway_models.pretrained.convert.onnx_builder import GraphBuilder

_CHANNEL_BLOCK = 16
_MASK, _HEAT_MAPS = "Identity_2", "Identity_3"
_BODY_LANDMARKS = 33
_FULL_SIZE = 256
_ELEMENT_TYPES = {
    tflite.TensorType.FLOAT32: "<f4",
    tflite.TensorType.FLOAT16: "<f2",
    tflite.TensorType.INT32: "<i4",
}


def convert_blazepose(weights_file: Path) -> onnx.ModelProto:
    """Return the segmenter, with the inputs and outputs that `BlazePoseSegmenter` describes."""
    return _BlazePoseConverter(weights_file.read_bytes()).build_model()


class _BlazePoseConverter:
    def __init__(self, content: bytes) -> None:
        self._file = tflite.Model.GetRootAs(content, 0)
        self._source = self._file.Subgraphs(0)
        self._graph = GraphBuilder()
        self._producers = {
            operator.Outputs(0): operator
            for operator in map(self._source.Operators, range(self._source.OperatorsLength()))
        }
        crop = self._graph.add_image_input("crop", "count")
        self._values = {
            self._source.Inputs(0): self._graph.add_node("Div", [crop, np.array(255.0)])
        }

    def build_model(self) -> onnx.ModelProto:
        graph = self._graph
        outputs = {
            self._source.Tensors(t).Name().decode(): t for t in self._source.OutputsAsNumpy()
        }
        mask = graph.add_channel_slice(self._get_value(outputs[_MASK]), 1)
        heat = graph.add_channel_slice(self._get_value(outputs[_HEAT_MAPS]), _BODY_LANDMARKS)
        return graph.build_model({"mask": mask, "landmarks": heat})

    def _get_value(self, tensor: int) -> str:
        if tensor not in self._values:
            self._values[tensor] = self._convert_operator(self._producers[tensor])
        return self._values[tensor]

    def _convert_operator(self, operator: Any) -> str:
        match self._get_operator_name(operator):
            case "CONV_2D":
                return self._add_convolution(operator, depthwise=False)
            case "DEPTHWISE_CONV_2D":
                return self._add_convolution(operator, depthwise=True)
            case "ADD":
                total = self._graph.add_node(
                    "Add", list(map(self._get_value, operator.InputsAsNumpy()))
                )
                return self._add_activation(total, _read_options(operator, tflite.AddOptions()))
            case "RESIZE_BILINEAR":
                return self._add_upsampling(operator)
            case kind:
                raise ValueError(f"The segmenter has an unexpected operator: {kind}")

    def _add_convolution(self, operator: Any, depthwise: bool) -> str:
        options = tflite.DepthwiseConv2DOptions() if depthwise else tflite.Conv2DOptions()
        options = _read_options(operator, options)
        source, kernel_tensor, bias_tensor = operator.InputsAsNumpy()
        kernel = self._read_constant(kernel_tensor).transpose(
            (3, 0, 1, 2) if depthwise else (0, 3, 1, 2)
        )
        if self._is_full_size(operator) and kernel.shape[-1] == 3:
            kernel = _downsample_kernel(kernel)
        pads = [kernel.shape[-1] // 2] * 4
        if self._get_operator_name(producer := self._producers[source]) == "PAD":
            source = producer.Inputs(0)
            pads = self._read_constant(producer.Inputs(1))[1:3].T.ravel().tolist()
        has_one_output = (
            len(kernel) == 1
        )  # to one channel: cheaper channel by channel, and then a sum
        if has_one_output:
            kernel, depthwise = kernel.swapaxes(0, 1), True
        kernel = _pad_channels(kernel, axis=0)
        if not depthwise and source != self._source.Inputs(0):
            kernel = _pad_channels(kernel, axis=1)
        layout = {
            "strides": [options.StrideH(), options.StrideW()],
            "pads": pads,
            "group": len(kernel) if depthwise else 1,
        }
        bias = _pad_channels(self._read_constant(bias_tensor), axis=0)
        value = self._graph.add_node("Conv", [self._get_value(source), kernel, bias], layout)
        if has_one_output:
            ones = _pad_channels(np.ones((1, len(kernel), 1, 1)), axis=0)
            value = self._graph.add_node("Conv", [value, ones])
        return self._add_activation(value, options)

    def _add_upsampling(self, operator: Any) -> str:
        value = self._get_value(operator.Inputs(0))
        if self._is_full_size(operator):
            return value
        return self._graph.add_node(
            "Resize", [value, "", np.array([1.0, 1, 2, 2])], {"mode": "linear"}
        )

    def _add_activation(self, value: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.RELU6:
                return self._graph.add_node("Clip", [value, np.array(0.0), np.array(6.0)])
            case tflite.ActivationFunctionType.RELU:
                return self._graph.add_node("Relu", [value])
        return value

    def _read_constant(self, index: int) -> Floats:
        if index in self._producers:  # widened from half precision
            return self._read_constant(self._producers[index].Inputs(0)).astype(np.float32)
        tensor = self._source.Tensors(index)
        content = self._file.Buffers(tensor.Buffer()).DataAsNumpy()
        values: Floats = content.view(_ELEMENT_TYPES[tensor.Type()])
        return values.reshape(tensor.ShapeAsNumpy())

    def _is_full_size(self, operator: Any) -> bool:
        return bool(self._source.Tensors(operator.Outputs(0)).Shape(1) == _FULL_SIZE)

    def _get_operator_name(self, operator: Any) -> str:
        code = self._file.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        return str(tflite.opcode2name(code))


def _read_options(operator: Any, options: Any) -> Any:
    table = operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _pad_channels(weights: Floats, axis: int) -> Floats:
    padding = [(0, 0)] * weights.ndim
    padding[axis] = (0, -weights.shape[axis] % _CHANNEL_BLOCK)
    return np.pad(weights, padding)


def _downsample_kernel(kernel: Floats) -> Floats:
    """Resample a 3 x 3 kernel for an input of half the resolution, by linear interpolation."""
    # Exact in float64, so the file's hash, which is the segmenter id, is the same on every machine.
    halving = np.array([[0.5, 0, 0], [0.5, 1, 0.5], [0, 0, 0.5]], np.float64)
    return np.asarray(halving @ kernel @ halving.T, np.float32)
