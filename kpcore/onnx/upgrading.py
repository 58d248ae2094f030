"""Rewrites a model of opset 7 or 8 in opset 9.

Only three operators changed their form. onnx's own version converter is not used, since it takes
the batch out of the inputs of a model that has a Scan.
"""

from __future__ import annotations

import copy

from onnx import GraphProto, ModelProto, NodeProto, helper

from kpcore.onnx.functions import DEFAULT_DOMAINS, opset_of
from kpcore.onnx.operators.table import OLDEST_OPSET

UPGRADED_OPSET = 9
UPGRADED_ATTRIBUTES: dict[str, dict[str, tuple[object, ...]]] = {
    "BatchNormalization": {"spatial": (1,)},
    "Scan": {"directions": ()},
    "Upsample": {"scales": ()},
}
"""Those that opset 9 dropped, with the only values that can be upgraded."""


def upgraded(model: ModelProto) -> ModelProto:
    if not OLDEST_OPSET <= opset_of(model) < UPGRADED_OPSET:
        return model
    model = copy.deepcopy(model)
    _upgrade(model.graph)
    for item in model.opset_import:
        if item.domain in DEFAULT_DOMAINS:
            item.version = UPGRADED_OPSET
    return model


def _upgrade(graph: GraphProto) -> None:
    for node in [node for node in graph.node if node.domain in DEFAULT_DOMAINS]:
        for item in list(node.attribute):
            if item.HasField("g"):
                _upgrade(item.g)
            elif (node.op_type, item.name, item.i) == ("BatchNormalization", "spatial", 1):
                node.attribute.remove(item)
            elif (node.op_type, item.name) == ("Scan", "directions"):
                item.name = "scan_input_directions"
            elif (node.op_type, item.name) == ("Upsample", "scales"):
                node.input.append(name := f"{''.join(node.output)}/scales")
                scales = helper.make_tensor(name, 1, [len(item.floats)], item.floats)
                graph.initializer.append(scales)
                node.attribute.remove(item)
        if node.op_type == "Scan":
            node.CopyFrom(_for_each_row(node))


def _for_each_row(scan: NodeProto) -> NodeProto:
    """Opset 8 scans each row of a batch, which is one Scan within another."""
    if any(scan.input[:1]):
        raise ValueError("its Scan has sequence_lens, which ONNX dropped in opset 9")
    stem = f"{''.join(scan.output)}/row"
    inputs = [f"{stem}/in{index}" for index in range(len(scan.input) - 1)]
    outputs = [f"{stem}/out{index}" for index in range(len(scan.output))]
    inner = helper.make_node("Scan", inputs, outputs)
    inner.attribute.extend(scan.attribute)
    given, made = (list(map(helper.make_empty_tensor_value_info, x)) for x in (inputs, outputs))
    body = helper.make_graph([inner], "row", given, made)
    sides = scan.input[1:], scan.output
    return helper.make_node("Scan", *sides, scan.name, body=body, num_scan_inputs=len(inputs))
