"""Makes ordinary tensors of what a classifier from scikit-learn and its kin gives.

Such a file gives each row's label, which may be a string, and then a dictionary of scores by label.
kpcore has neither type. The scores become a matrix and the first output, as in other classifiers.
A string becomes the index of its class, and the classes' names are kept beside the model.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from kpcore.errors import InputError
from kpcore.nn.network import Network
from kpcore.onnx.functions import opset_of
from kpcore.onnx.operators.lowering import computed, stored
from kpcore.onnx.operators.program import Program, behind
from kpcore.onnx.operators.tabular import DOMAIN
from kpcore.onnx.operators.tensor import TYPES, known
from kpcore.onnx.upgrading import UPGRADED_OPSET

STRINGS = "classlabels_strings"
INTEGERS = {
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
    "TreeEnsembleClassifier": "classlabels_int64s",
}
"""The attribute in which each classifier has labels that are no strings."""
_PASSING = ("Identity", "Cast", "Reshape")


def without_dictionaries(model: ModelProto) -> tuple[ModelProto, tuple[str, ...] | None]:
    """The model, and if it is a classifier, its labels. Classes 0, 1, 2 and so on need none."""
    if not any(node.domain == DOMAIN for node in model.graph.node):
        return model, None
    model = copy.deepcopy(model)
    graph, labels = model.graph, None
    if not opset_of(model):
        model.opset_import.append(helper.make_opsetid("", UPGRADED_OPSET))
    makers = {name: node for node in graph.node for name in node.output}
    uses = Counter(name for node in graph.node for name in node.input)
    uses.update(item.name for item in graph.output)
    if len(graph.output) == 2:
        labels = _numbered(graph, makers, uses)
    for node in graph.node:
        if node.op_type in INTEGERS and node.output and not uses[node.output[0]]:
            _take_labels(node)
        if (node.domain, node.op_type) == (DOMAIN, "ZipMap"):
            _unzip(node, graph)
    if labels is not None:
        graph.output.reverse()
        _mend_two_classes(graph, makers)
    return model, labels


def _numbered(
    graph: GraphProto, makers: Mapping[str, NodeProto], uses: Counter[str]
) -> tuple[str, ...] | None:
    """Follows the first output back to the list of labels, and puts indices there for strings."""
    name, passing = graph.output[0].name, list[NodeProto]()
    while (node := makers.get(name)) and uses[name] == 1 and node.input:
        if node.op_type not in _PASSING:
            break
        name, passing = node.input[0], [*passing, node]
    else:
        return None
    casts = [item for own in passing for item in own.attribute if item.name == "to"]
    declared = graph.output[0].type.tensor_type
    kinds = {declared.elem_type, *(item.i for item in casts)}
    if TensorProto.STRING in kinds and len(kinds) > 1:
        return None  # It turns strings into numbers, or numbers into strings.
    table = next((item for item in graph.initializer if item.name == node.input[0]), None)
    if node.op_type in INTEGERS and node.output[0] == name:
        labels = _take_labels(node)
    elif node.op_type == "ArrayFeatureExtractor" and table and uses[table.name] == 1:
        labels = _take_table(table)
    else:
        return None
    if any(isinstance(label, str) for label in labels) != (TensorProto.STRING in kinds):
        raise ValueError("its labels are not of the type that it declares")
    if len(set(labels)) < len(labels):
        raise ValueError("two of its classes have the same label")
    if TensorProto.STRING in kinds:
        declared.elem_type = TensorProto.INT64
        del graph.value_info[:]
        for item in casts:
            item.i = TensorProto.INT64
    return () if labels == list(range(len(labels))) else tuple(map(str, labels))


def _take_labels(node: NodeProto) -> list[str] | list[int]:
    found = {item.name: item for item in node.attribute}
    if STRINGS not in found:
        return [
            n for item in node.attribute if item.name == INTEGERS[node.op_type] for n in item.ints
        ]
    labels = [label.decode() for label in found[STRINGS].strings]
    found[STRINGS].CopyFrom(helper.make_attribute(INTEGERS[node.op_type], range(len(labels))))
    return labels


def _take_table(table: TensorProto) -> list[str] | list[int]:
    if table.data_type != TensorProto.STRING:
        inline = table.data_location != TensorProto.EXTERNAL and table.data_type in TYPES
        return numpy_helper.to_array(table).ravel().tolist() if inline else []
    labels = [label.decode() for label in table.string_data]
    table.CopyFrom(numpy_helper.from_array(np.arange(len(labels), dtype=np.int64), table.name))
    return labels


def _unzip(node: NodeProto, graph: GraphProto) -> None:
    count = sum(len(item.strings) + len(item.ints) for item in node.attribute)
    node.CopyFrom(helper.make_node("Identity", node.input, node.output))
    for item in (item for item in graph.output if item.name in node.output):
        item.CopyFrom(helper.make_tensor_value_info(item.name, TensorProto.FLOAT, [None, count]))


def _mend_two_classes(graph: GraphProto, makers: Mapping[str, NodeProto]) -> None:
    """Makes the scores of two classes like those of more."""
    name = graph.output[0].name
    for _ in range(len(makers) + 1):
        if not (node := makers.get(name)) or node.op_type not in _PASSING or not node.input:
            break
        name = node.input[0]
    if node and node.op_type == "SVMClassifier" and len(_take_labels(node)) == 2:
        # It gives the higher score to the class that it rejects.
        node.output[-1] = f"{name}/turned"
        graph.node.append(helper.make_node("Neg", node.output[-1:], [name]))
    elif node and (logit := _logit_behind(node, graph, makers)):
        # Training knows to take the logits before a Softmax.
        zero, both = f"{name}/zero", f"{name}/logits"
        node.CopyFrom(helper.make_node("Softmax", [both], [name], axis=1))
        graph.node.append(helper.make_node("Sub", [logit, logit], [zero]))
        graph.node.append(helper.make_node("Concat", [zero, logit], [both], axis=1))


def _logit_behind(node: NodeProto, graph: GraphProto, makers: Mapping[str, NodeProto]) -> str:
    """x, if the node joins 1 - sigmoid(x) and sigmoid(x), as an MLP's last does."""
    sources = [makers.get(name, NodeProto()) for name in node.input]
    if [item.op_type for item in (node, *sources)] != ["Concat", "Sub", "Sigmoid"]:
        return ""
    ones = (item.name for item in graph.initializer if item.float_data[:] == [1])
    is_rest = any(sources[0].input[:] == [one, node.input[1]] for one in ones)
    return "".join(sources[1].input) if is_rest else ""


def gives_probabilities(network: Network) -> bool:
    """These files call every score a probability, so only the numbers for some row can tell."""
    program = network.structure.source
    assert isinstance(program, Program)
    tensors = stored(program, {**network.structure.constants, **network.weights})
    scores = program.outputs[0]
    try:
        for name, dtype, shape in program.inputs:
            lengths = (n if isinstance(n, int) else 1 for n in shape or ())
            tensors[name] = known(1, dtype).expand(*lengths)
        found = computed(behind([scores.name], program.runnable), tensors, [scores])[scores.name]
    except InputError:
        return True
    return not ((found < 0).any() or abs(found.sum() - 1) > 1e-4)
