"""Operators that ONNX itself defines through others, and a model's own functions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import onnx.inliner
from onnx import ModelProto, NodeProto
from onnx.shape_inference import InferenceError

from kpcore.onnx.operators.limits import MOST_NODES, require_count

DEFAULT_DOMAINS = ("", "ai.onnx")
EXPANDED = (
    "AffineGrid",
    "Attention",
    "BlackmanWindow",
    "CausalConvWithState",
    "CenterCropPad",
    "GeGLU",
    "GroupedMatMul",
    "HammingWindow",
    "HannWindow",
    "LinearAttention",
    "LogCumSumExp",
    "MeanVarianceNormalization",
    "NegativeLogLikelihoodLoss",
    "RotaryEmbedding",
    "SoftmaxCrossEntropyLoss",
    "SwiGLU",
)
"""They have no converter. Each is replaced by its definition."""
_DEEPEST = 3


def opset_of(model: ModelProto) -> int:
    return next((item.version for item in model.opset_import if item.domain in DEFAULT_DOMAINS), 0)


def _count_inlined(model: ModelProto) -> int:
    """Functions that call functions can stand for any number of nodes. A cycle is too deep."""
    bodies = {(item.domain, item.name, item.overload): item.node for item in model.functions}
    counts: dict[tuple[str, str, str], int] = {}

    def count(nodes: Iterable[NodeProto]) -> int:
        total = 0
        for node in nodes:
            key = node.domain, node.op_type, node.overload
            if key in bodies and key not in counts:
                counts[key] = count(bodies[key])
            total += 1 + counts.get(key, 0) + sum(count(item.g.node) for item in node.attribute)
        return total

    return count(model.graph.node)


def _spell_out_defaults(model: ModelProto) -> None:
    """Before onnx 1.24, the inliner drops an attribute that is left to its default."""
    for node in (node for node in model.graph.node if node.op_type in EXPANDED):
        with contextlib.suppress(onnx.defs.SchemaError):
            schema = onnx.defs.get_schema(node.op_type, opset_of(model), node.domain)
            given = {item.name for item in node.attribute}
            defaults = (item.default_value for item in schema.attributes.values())
            node.attribute.extend(item for item in defaults if item.type and item.name not in given)


def expanded(model: ModelProto) -> ModelProto:
    """What cannot be expanded stays, to be named among the unsupported operators."""
    require_count(_count_inlined(model), "nodes", MOST_NODES)
    with contextlib.suppress(RuntimeError, onnx.checker.ValidationError, InferenceError):
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        if not all(item.type.tensor_type.elem_type for item in model.graph.output):
            model = onnx.shape_inference.infer_shapes(model)
        for _ in range(_DEEPEST):
            if not any(node.op_type in EXPANDED for node in model.graph.node):
                break
            # A definition may depend on the types of the inputs.
            typed = onnx.shape_inference.infer_shapes(model)
            _spell_out_defaults(typed)
            chosen = [("", name) for name in EXPANDED]
            model = onnx.inliner.inline_selected_functions(typed, chosen, False, True)
    return model
