"""`Graph`: operators joined by names. It is what a file holds, and it fits any batch size."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kpcore.graph.value import OPERATORS, Array, Shape, Value, ancestry, apply


@dataclass(frozen=True)
class Node:
    op: str
    inputs: tuple[str, ...]
    output: str
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Mapping[str, Shape]
    """The shape of one row of each input."""
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    @classmethod
    def of(
        cls, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> tuple[Graph, dict[str, Array]]:
        """The graph behind `outputs`, and its constants by name."""
        names: dict[Value, str] = {}
        constants: dict[str, Array] = {}
        nodes: list[Node] = []
        for value in ancestry(outputs):
            if value.op == "variable":
                names[value] = value.attributes["name"]
            elif value.op == "constant":
                names[value] = f"constant{len(constants) + 1}"
                constants[names[value]] = np.atleast_1d(value.attributes["data"])
            else:
                names[value] = f"%{len(nodes) + 1}"
                sources = tuple(names[item] for item in value.inputs)
                nodes.append(Node(value.op, sources, names[value], value.attributes))
        shapes = {value.attributes["name"]: value.shape[1:] for value in inputs}
        return cls(shapes, tuple(nodes), tuple(names[value] for value in outputs)), constants

    def build(self, given: Mapping[str, Value], make: Callable[..., Value] = apply) -> list[Value]:
        """The outputs, from a value for each input and tensor. `make` may swap operators."""
        known = dict(given)
        for node in self.nodes:
            sources = (known[name] for name in node.inputs)
            known[node.output] = make(node.op, *sources, **node.attributes)
        return [known[name] for name in self.outputs]

    def run(self, given: Mapping[str, Array]) -> list[Array]:
        """The outputs, straight from the references. For a few rows this beats any plan."""
        known = dict(given)
        for node in self.nodes:
            sources = [known[name] for name in node.inputs]
            known[node.output] = OPERATORS[node.op].reference(*sources, **node.attributes)
        return [known[name] for name in self.outputs]

    def scaled(self, mean: str, scale: str) -> Graph:
        """With these two tensors applied to its one input."""
        (x,) = self.inputs
        nodes = [
            Node("subtract", (x, mean), "%centered"),
            Node("multiply", ("%centered", scale), "%scaled"),
        ]
        for node in self.nodes:
            sources = tuple("%scaled" if name == x else name for name in node.inputs)
            nodes.append(replace(node, inputs=sources))
        return replace(self, nodes=tuple(nodes))

    def rescaled(self, mean: str, scale: str) -> Graph:
        """With its one output multiplied by `scale`, and `mean` added."""
        nodes = (
            Node("multiply", (*self.outputs, scale), "%spread"),
            Node("add", ("%spread", mean), "%rescaled"),
        )
        return replace(self, nodes=(*self.nodes, *nodes), outputs=("%rescaled",))

    def to_json(self) -> dict[str, Any]:
        return {
            "inputs": [
                {"name": name, "dtype": "float32", "shape": ["rows", *shape]}
                for name, shape in self.inputs.items()
            ],
            "nodes": [vars(node) for node in self.nodes],
            "outputs": self.outputs,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Graph:
        """Only `build` checks that the nodes fit together."""
        nodes = tuple(
            Node(
                node["op"],
                tuple(node["inputs"]),
                node["output"],
                {key: _attribute(key, item) for key, item in dict(node["attributes"]).items()},
            )
            for node in data["nodes"]
        )
        inputs = {item["name"]: _attribute("shape", item["shape"][1:]) for item in data["inputs"]}
        return cls(inputs, nodes, tuple(data["outputs"]))


def _attribute(key: str, item: Any) -> Any:
    if key != "rate" and isinstance(item, list) and all(type(number) is int for number in item):
        return tuple(item)
    if (type(item) is float and 0 <= item < 1) if key == "rate" else type(item) is int:
        return item
    raise ValueError(f"a node's {key} is {item!r:.40}")
