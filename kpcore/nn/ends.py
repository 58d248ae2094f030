"""What a network begins and ends with: a linear layer, or a function that bounds its outputs."""

from __future__ import annotations

from typing import NamedTuple

from kpcore.graph.stored import Graph, Node
from kpcore.graph.value import Value
from kpcore.nn.network import INPUT, MEAN, TARGET_MEAN, Structure


class Head(NamedTuple):
    kind: str
    """The function that bounds the outputs: "sigmoid", "softmax" or "tanh". It may be empty."""
    logits: Value


def head_of(outputs: Value) -> Head:
    """Outputs that are probabilities are trained through the logits behind them."""
    last = outputs
    while last.op == "reshape":
        last = last.inputs[0]
    if last.op in ("sigmoid", "tanh"):
        return Head(last.op, last.inputs[0].reshape(outputs.shape))
    if last.op in ("divide", "quotient") and last.inputs[0].op == "exp":
        powers, total = last.inputs
        if total.op == "sum" and total.inputs == (powers,):
            return Head("softmax", powers.inputs[0].reshape(outputs.shape))
    return Head("", outputs)


def first_linear(structure: Structure) -> tuple[str, ...]:
    """The names of the weight and the bias of a linear layer that alone reads the input, if any."""
    readers = _readers(structure, "%scaled" if MEAN in structure.constants else INPUT)
    return _linear(structure, readers[0]) if len(readers) == 1 else ()


def last_linear(structure: Structure) -> tuple[str, ...]:
    """The same for the layer that makes the output."""
    graph = structure.source
    if not isinstance(graph, Graph):
        return ()
    name = graph.nodes[-2].inputs[0] if TARGET_MEAN in structure.constants else graph.outputs[0]
    makers = {node.output: node for node in graph.nodes}
    product = makers.get(makers[name].inputs[0]) if name in makers else None
    return _linear(structure, product) if product and makers[name].op == "add" else ()


def counterweights(structure: Structure) -> tuple[str, ...]:
    """The tensors to divide by a factor, so that multiplying the last weight by it changes nothing.

    There are such only if the layers are linear or ReLU, which pass any positive factor on.
    """
    first, last, graph = first_linear(structure), last_linear(structure), structure.source
    if not (first and last and first != last and isinstance(graph, Graph)):
        return ()
    tensors = {*structure.parameters, *structure.constants}
    biases = [node.inputs[1] for node in graph.nodes if node.op == "add"]
    passes_on = all(
        node.op in ("relu", "dropout", "maximum", "add")
        or node.inputs[-1] == MEAN
        or (node.op in ("matmul", "multiply") and node.inputs[1] in tensors)
        for node in graph.nodes
    )
    if not passes_on or not all(name.endswith(".bias") or name == TARGET_MEAN for name in biases):
        return ()
    return first[0], *(name for name in dict.fromkeys(biases) if name not in (last[1], TARGET_MEAN))


def _linear(structure: Structure, product: Node) -> tuple[str, ...]:
    sums = _readers(structure, product.output)
    if product.op != "matmul" or [node.op for node in sums] != ["add"]:
        return ()
    names = product.inputs[1], sums[0].inputs[1]
    weight, bias = (structure.parameters.get(name, ()) for name in names)
    is_shared = any(len(_readers(structure, name)) != 1 for name in names)
    return names if len(weight) == 2 and bias == weight[1:] and not is_shared else ()


def _readers(structure: Structure, name: str) -> list[Node]:
    nodes = structure.source.nodes if isinstance(structure.source, Graph) else ()
    return [node for node in nodes if name in node.inputs]
