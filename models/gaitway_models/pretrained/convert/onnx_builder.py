"""A minimal builder of ONNX graphs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Operand = str | NDArray[Any]  # a value's name, or a constant

_OPSET = 18
_IR_VERSION = 9


class GraphBuilder:
    """Collects nodes and constants. Values are referenced by name."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def add_image_input(self, name: str, count: int | str = 1) -> str:
        """Declare an input of 8-bit RGB, [N, H, W, 3]; returns it as floats, [N, 3, H, W]."""
        shape: list[int | str] = [count, "height", "width", 3]
        self._inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, shape))
        return self.add_node(
            "Cast", [self.add_transpose(name, [0, 3, 1, 2])], {"to": onnx.TensorProto.FLOAT}
        )

    def add_node(
        self,
        operator: str,
        operands: Sequence[Operand],
        attributes: Mapping[str, Any] | None = None,
    ) -> str:
        """Apply an operator and return the name of its result."""
        result = f"{operator}_{len(self._nodes)}"
        names = [self._register_operand(operand) for operand in operands]
        self._nodes.append(helper.make_node(operator, names, [result], result, **attributes or {}))
        return result

    def add_reshape(self, value: str, shape: Sequence[int]) -> str:
        return self.add_node("Reshape", [value, np.array(shape, np.int64)])

    def add_transpose(self, value: str, order: Sequence[int]) -> str:
        return self.add_node("Transpose", [value], {"perm": order})

    def add_channel_slice(self, value: str, count: int) -> str:
        start, stop, axis = np.array([[0], [count], [1]], np.int64)
        return self.add_node("Slice", [value, start, stop, axis])

    def build_model(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        """Return the model with `outputs` (tensor name to value), without unused nodes."""
        nodes = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        used_names = set(outputs.values())
        for node in reversed(self._nodes):
            if node.output[0] in used_names:
                used_names.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "gaitway",
            self._inputs,
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            [constant for constant in self._constants if constant.name in used_names],
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _register_operand(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if np.issubdtype(operand.dtype, np.floating):
            operand = operand.astype(np.float32)
        self._constants.append(numpy_helper.from_array(operand, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
