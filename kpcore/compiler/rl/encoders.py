"""What turns observations into features for the actor and the critic, as ordinary operators."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from kpcore.compiler.rl.observations import Pixels
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape, Value, apply, constant

Tensors = Mapping[str, Value]
"""The parameters and the statistics, by name."""

BODY = "body."
"""Begins the names of a body's tensors."""
LARGE_SIDE, SMALL_SIDE = 36, 10
"""A large side is quartered at first, and any side is halved until it is small."""
PICTURE_GAIN = 4
"""A picture's encoder needs smaller steps than the towers do. Its output is normalised, so weights
that start this many times larger give the same features, and Adam moves them that much less."""


@dataclass(frozen=True)
class Convolutions:
    """The usual encoder of an image: two or more convolutions with ReLU, and a dense layer.

    That one's outputs are normalised and bounded, or they would grow and saturate what follows.
    """

    image: Pixels
    features = 128

    @property
    def gain(self) -> float:
        """The size of its first weights, where 1 would keep that of a linear layer's input."""
        return math.sqrt(2) * (PICTURE_GAIN if max(self.image.shape[1:]) > SMALL_SIDE else 1)

    @property
    def parameters(self) -> dict[str, Shape]:
        shapes, last = dict[str, Shape](), self.image.shape
        for name, size, _, shape in self._layers():
            shapes |= {f"{name}.weight": (shape[0], last[0], *size), f"{name}.bias": shape[:1]}
            last = shape
        dense = f"{self.image.name}.dense"
        shapes[f"{dense}.weight"] = (math.prod(last), self.features)
        return shapes | {f"{dense}.bias": (self.features,)}

    def __call__(self, tensors: Tensors, planes: Value) -> Value:
        x = planes.reshape(-1, *self.image.shape)
        for name, size, stride, _ in self._layers():
            padding = tuple(map(_padding, size, stride))
            x = apply("conv2d", x, tensors[f"{name}.weight"], stride=stride, padding=padding)
            x = apply("relu", x + tensors[f"{name}.bias"].reshape(1, -1, 1, 1))
        weight, bias = (tensors[f"{self.image.name}.dense.{role}"] for role in ("weight", "bias"))
        x = x.reshape(-1, weight.shape[0]) @ weight + bias
        x = x - x.mean(1)
        return apply("tanh", x / apply("sqrt", (x * x).mean(1) + 1e-5))

    def _layers(self) -> Iterator[tuple[str, Shape, Shape, Shape]]:
        """The name, the filter's size, the stride and the shape of the result of each."""
        sides, count = self.image.shape[1:], 0
        while count < 2 or max(sides) > SMALL_SIDE:
            count += 1
            stride = tuple(
                4 if side >= LARGE_SIDE and count == 1 else 2 if side > SMALL_SIDE else 1
                for side in sides
            )
            sides = tuple(side // step for side, step in zip(sides, stride, strict=True))
            size = tuple(max(2 * step, 3) for step in stride)
            channels = 16 if count == 1 and max(stride) > 1 else 32
            yield f"{self.image.name}.conv_{count}", size, stride, (channels, *sides)


@dataclass(frozen=True, eq=False)
class Body:
    """A network of the user's, as the encoder of an image or of the vector."""

    graph: Graph
    constants: Mapping[str, Array]
    shapes: Mapping[str, Shape]
    """Of its parameters, by the graph's names."""
    features: int

    @property
    def input_shape(self) -> Shape:
        return next(iter(self.graph.inputs.values()))

    @property
    def parameters(self) -> dict[str, Shape]:
        return {BODY + name: shape for name, shape in self.shapes.items()}

    def __call__(self, tensors: Tensors, x: Value) -> Value:
        given = {name: constant(data) for name, data in self.constants.items()}
        given |= {name: tensors[BODY + name] for name in self.shapes}
        given[next(iter(self.graph.inputs))] = x.reshape(-1, *self.input_shape)
        return self.graph.build(given)[0].reshape(-1, self.features)


def _padding(size: int, stride: int) -> int:
    """With it, a side shrinks by exactly the stride."""
    return (size - stride) // 2
