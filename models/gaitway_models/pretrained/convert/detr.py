"""DETR with a ResNet-50 backbone (Carion et al. 2020), from its safetensors file to ONNX."""

from pathlib import Path

import numpy as np
import onnx
from safetensors.numpy import load_file

from gaitway_models.arrays import Floats
from gaitway_models.pretrained.convert.onnx_builder import GraphBuilder, Operand

_BACKBONE = "model.backbone.conv_encoder.model"
_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_ENCODER_LAYERS = 6
_DECODER_LAYERS = 6
_WIDTH = 256
_HEADS = 8
_PERSON_CLASS = 1
_NORM_EPSILON = 1e-5
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406]).reshape(3, 1, 1)
_IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225]).reshape(3, 1, 1)
_POSITION_TEMPERATURE = 10_000


def convert_detr(weights_file: Path) -> onnx.ModelProto:
    """Return the detector, with the inputs and outputs that `OnnxDetector` describes."""
    return _DetrConverter(load_file(weights_file)).build_model()


class _DetrConverter:
    def __init__(self, weights: dict[str, Floats]) -> None:
        self._weights = weights
        self._graph = GraphBuilder()

    def build_model(self) -> onnx.ModelProto:
        graph = self._graph
        image = graph.add_node("Sub", [graph.add_image_input("picture"), _IMAGENET_MEAN])
        features = self._add_backbone(graph.add_node("Div", [image, _IMAGENET_STD]))
        tokens = graph.add_transpose(graph.add_reshape(features, [_WIDTH, -1]), [1, 0])
        positions = self._add_position_encoding(features)
        objects = self._add_decoder(self._add_encoder(tokens, positions), positions)

        classes = graph.add_node("Softmax", [self._add_linear(objects, "class_labels_classifier")])
        scores = graph.add_node("Gather", [classes, np.array(_PERSON_CLASS, np.int64)], {"axis": 1})
        for layer in range(2):
            objects = graph.add_node(
                "Relu", [self._add_linear(objects, f"bbox_predictor.layers.{layer}")]
            )
        boxes = graph.add_node("Sigmoid", [self._add_linear(objects, "bbox_predictor.layers.2")])
        return graph.build_model({"scores": scores, "boxes": boxes})

    def _add_backbone(self, image: str) -> str:
        graph = self._graph
        features = graph.add_node("Relu", [self._add_conv_norm(image, "conv1", "bn1", stride=2)])
        pooling = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        features = graph.add_node("MaxPool", [features], pooling)
        for stage, blocks in enumerate(_BLOCKS_PER_STAGE, start=1):
            for block in range(blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                features = self._add_bottleneck(features, f"layer{stage}.{block}", stride)
        return graph.add_node("Conv", [features, *self._get_parameters("model.input_projection")])

    def _add_bottleneck(self, shortcut: str, name: str, stride: int) -> str:
        graph = self._graph
        branch = self._add_conv_norm(shortcut, f"{name}.conv1", f"{name}.bn1")
        branch = graph.add_node("Relu", [branch])
        branch = self._add_conv_norm(branch, f"{name}.conv2", f"{name}.bn2", stride)
        branch = graph.add_node("Relu", [branch])
        branch = self._add_conv_norm(branch, f"{name}.conv3", f"{name}.bn3")
        if name.endswith(".0"):
            resize = f"{name}.downsample"
            shortcut = self._add_conv_norm(shortcut, f"{resize}.0", f"{resize}.1", stride)
        return graph.add_node("Relu", [graph.add_node("Add", [branch, shortcut])])

    def _add_conv_norm(self, value: str, name: str, norm: str, stride: int = 1) -> str:
        """Add a convolution with the following batch normalization folded into it."""
        kernel = self._weights[f"{_BACKBONE}.{name}.weight"]
        gain, bias = self._get_parameters(f"{_BACKBONE}.{norm}")
        gain = gain / np.sqrt(self._weights[f"{_BACKBONE}.{norm}.running_var"] + _NORM_EPSILON)
        bias = bias - gain * self._weights[f"{_BACKBONE}.{norm}.running_mean"]
        layout = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        return self._graph.add_node(
            "Conv", [value, kernel * gain[:, None, None, None], bias], layout
        )

    def _add_position_encoding(self, features: str) -> str:
        """Add the sinusoidal encoding of each token's row and then column: [tokens, 256]."""
        graph = self._graph
        grid = graph.add_node("Shape", [features], {"start": 2})
        ones = graph.add_node("Expand", [np.array(1.0), grid])
        index = np.arange(_WIDTH // 2)
        frequencies = 2 * np.pi / _POSITION_TEMPERATURE ** (index // 2 * 2 / len(index))
        angles = []
        for axis in range(2):
            count = graph.add_node("CumSum", [ones, np.array(axis, np.int64)])
            total = graph.add_node("ReduceMax", [count])
            fraction = graph.add_reshape(graph.add_node("Div", [count, total]), [-1, 1])
            angle = graph.add_node("Mul", [fraction, frequencies])
            angles.append(graph.add_node("Add", [angle, index % 2 * np.pi / 2]))
        return graph.add_node("Sin", [graph.add_node("Concat", angles, {"axis": 1})])

    def _add_encoder(self, tokens: str, positions: str) -> str:
        for layer in range(_ENCODER_LAYERS):
            name = f"model.encoder.layers.{layer}"
            positioned = self._graph.add_node("Add", [tokens, positions])
            tokens = self._add_attention(
                tokens, f"{name}.self_attn", positioned, positioned, tokens
            )
            tokens = self._add_feed_forward(tokens, name)
        return tokens

    def _add_decoder(self, tokens: str, positions: str) -> str:
        graph = self._graph
        queries = self._weights["model.query_position_embeddings.weight"]
        positioned_tokens = graph.add_node("Add", [tokens, positions])
        objects = graph.add_node("Identity", [np.zeros_like(queries)])
        for layer in range(_DECODER_LAYERS):
            name = f"model.decoder.layers.{layer}"
            positioned = graph.add_node("Add", [objects, queries])
            objects = self._add_attention(
                objects, f"{name}.self_attn", positioned, positioned, objects
            )
            positioned = graph.add_node("Add", [objects, queries])
            objects = self._add_attention(
                objects, f"{name}.encoder_attn", positioned, positioned_tokens, tokens
            )
            objects = self._add_feed_forward(objects, name)
        return self._add_layer_norm(objects, "model.decoder.layernorm")

    def _add_attention(self, state: str, name: str, queries: str, keys: str, values: str) -> str:
        graph = self._graph

        def project_heads(value: str, projection: str, order: list[int]) -> str:
            projected = self._add_linear(value, f"{name}.{projection}")
            return graph.add_transpose(
                graph.add_reshape(projected, [-1, _HEADS, _WIDTH // _HEADS]), order
            )

        attention = graph.add_node(
            "MatMul",
            [project_heads(queries, "q_proj", [1, 0, 2]), project_heads(keys, "k_proj", [1, 2, 0])],
        )
        attention = graph.add_node("Mul", [attention, np.array((_WIDTH // _HEADS) ** -0.5)])
        attended = graph.add_node(
            "MatMul",
            [graph.add_node("Softmax", [attention]), project_heads(values, "v_proj", [1, 0, 2])],
        )
        attended = graph.add_reshape(graph.add_transpose(attended, [1, 0, 2]), [-1, _WIDTH])
        updated = graph.add_node("Add", [state, self._add_linear(attended, f"{name}.out_proj")])
        return self._add_layer_norm(updated, f"{name}_layer_norm")

    def _add_feed_forward(self, state: str, name: str) -> str:
        hidden = self._graph.add_node("Relu", [self._add_linear(state, f"{name}.fc1")])
        updated = self._graph.add_node("Add", [state, self._add_linear(hidden, f"{name}.fc2")])
        return self._add_layer_norm(updated, f"{name}.final_layer_norm")

    def _add_linear(self, value: Operand, name: str) -> str:
        weight, bias = self._get_parameters(name)
        return self._graph.add_node(
            "Add", [self._graph.add_node("MatMul", [value, weight.T]), bias]
        )

    def _add_layer_norm(self, value: str, name: str) -> str:
        operands: list[Operand] = [value, *self._get_parameters(name)]
        return self._graph.add_node("LayerNormalization", operands, {"epsilon": _NORM_EPSILON})

    def _get_parameters(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
