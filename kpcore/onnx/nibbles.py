"""Rewrites matrices of ONNX's int4 and uint4 as bytes that hold two codes each.

No tensor of a program has those types, so their readers become the node that import writes where
it quantises. Any other use of them stays, to be named among what is not supported.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from kpcore.graph.value import Array
from kpcore.graph.weights import unpacked
from kpcore.onnx.initializers import TensorReader
from kpcore.onnx.operators.compressed import WIDEN
from kpcore.onnx.operators.table import domain_and_name

_NIBBLES = (TensorProto.INT4, TensorProto.UINT4)
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def without_nibbles(model: ModelProto, weights: TensorReader) -> ModelProto:
    if not any(tensor.data_type in _NIBBLES for tensor in model.graph.initializer):
        return model
    model = copy.deepcopy(model)
    graph, nodes = model.graph, list[NodeProto]()
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    rewriter = _Rewriter(tensors, weights)
    for node in graph.node:
        nodes += rewriter.rewritten(node) or [copy.copy(node)]
    used = {name for node in nodes for name in node.input} | {item.name for item in graph.output}
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.data_type in _NIBBLES and tensor.name not in used:
            del graph.initializer[index]
    graph.initializer.extend(rewriter.added)
    del graph.node[:]
    graph.node.extend(nodes)
    return model


class _Rewriter:
    def __init__(self, tensors: Mapping[str, TensorProto], weights: TensorReader) -> None:
        self.added: list[TensorProto] = []
        self._tensors, self._weights = tensors, weights

    def rewritten(self, node: NodeProto) -> list[NodeProto]:
        """Nothing, unless it dequantises such a matrix."""
        settings, inputs = {item.name: item.i for item in node.attribute}, list(node.input)
        if len(node.output) != 1 or len(inputs) < 2:
            return []
        if (node.domain, node.op_type) == ("", "DequantizeLinear"):
            axis, size = settings.get("axis", 1), settings.get("block_size", 0)
            return self._widen(inputs, axis, size, settings.get("output_dtype", 0), node.output[0])
        if (node.domain, node.op_type) == ("com.microsoft", "GatherBlockQuantized"):
            indices, table = inputs.pop(1), f"{node.output[0]} table"
            axis, size = settings.get("quantize_axis", 1), settings.get("block_size", 128)
            along = settings.get("gather_axis", 0)
            gather = helper.make_node(
                "Gather", [table, indices], node.output, node.name, axis=along
            )
            nodes = self._widen(inputs, axis, size, 0, table)
            return nodes and [*nodes, gather]
        return []

    def _widen(
        self, inputs: list[str], axis: int, size: int, result_type: int, output: str
    ) -> list[NodeProto]:
        """`size` is that of a block along `axis`, or 0 for a scale at each place on that axis."""
        given = [self._tensors[name] for name in filter(None, inputs) if name in self._tensors]
        if len(given) != len(list(filter(None, inputs))) or len(given) not in (2, 3):
            return []
        x, scale, *zero = given
        is_sound = all(item.data_type == x.data_type for item in zero) and -2 <= axis < 2
        if not (is_sound and x.data_type in _NIBBLES and len(x.dims) == 2):
            return []
        if scale.data_type not in _FLOATS:
            return []
        scales = self._weights.read(scale, scale.name)
        arrays = {"codes": self._codes(x), "scales": scales}
        arrays["zeros"] = self._codes(*zero) if zero else np.array([_offset(x)], np.uint8)
        # The node's blocks run along rows.
        is_turned = scales.size > 1 and axis % 2 == (0 if size else 1)
        arrays = {key: data.T if is_turned else data for key, data in arrays.items()}
        codes = arrays["codes"]
        bits = 8 if codes.shape[1] % 2 else 4
        if bits == 4:
            arrays["codes"] = codes[:, ::2] | codes[:, 1::2] << 4
        names = [f"{output} {key}" for key in arrays]
        self.added += map(numpy_helper.from_array, arrays.values(), names)
        domain, op = domain_and_name(WIDEN)
        widened = f"{output} turned" if is_turned else output
        settings: dict[str, Any] = {"bits": bits, "block_size": size or codes.shape[1]}
        settings |= {"shape": codes.shape, "output_dtype": result_type or scale.data_type}
        node = helper.make_node(op, names, [widened], domain=domain, **settings)
        return [node, helper.make_node("Transpose", [widened], [output])] if is_turned else [node]

    def _codes(self, tensor: TensorProto) -> Array:
        """One to a byte, from 0 up."""
        count, pairs = math.prod(tensor.dims), copy.copy(tensor)
        pairs.data_type, pairs.dims[:] = TensorProto.UINT8, [(count + 1) // 2]
        codes = unpacked(self._weights.read(pairs, tensor.name), "uint4")[:count].astype(np.uint8)
        return np.asarray(codes.reshape(tensor.dims) ^ _offset(tensor))


def _offset(tensor: TensorProto) -> int:
    """What is added to its numbers, so that none is negative."""
    return 8 if tensor.data_type == TensorProto.INT4 else 0
