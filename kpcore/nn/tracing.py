"""`Layer`, and how a function that calls layers becomes a network."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np
from numpy.typing import ArrayLike

from kpcore.errors import InputError
from kpcore.graph.lengths import Constrained
from kpcore.graph.stored import Graph
from kpcore.graph.value import Array, Shape, Value, variable
from kpcore.nn.network import INPUT, LayerInfo, Network, Structure, batched
from kpcore.nn.row_graph import ONE_BATCH
from kpcore.onnx.operators.limits import require_size
from kpcore.onnx.operators.rows import BATCH


class Scope:
    """A layer's place in one model: its name and its parameters."""

    def __init__(self, name: str, random: np.random.Generator) -> None:
        self.name, self.random = name, random
        self.weights: dict[str, Array] = {}

    def parameter(self, role: str, start: ArrayLike) -> Value:
        """A layer that is called again finds its parameters already there, and shares them."""
        name = f"{self.name}.{role}"
        return variable(name, self.weights.setdefault(name, np.asarray(start, np.float32)).shape)

    def uniform(self, role: str, shape: Shape, fan_in: int) -> Value:
        require_size(shape, f"Its {role}")
        bound = 1 / math.sqrt(fan_in)
        return self.parameter(role, self.random.uniform(-bound, bound, shape))


class Layer:
    """A description of a step. The weights belong to the model that calls it."""

    def forward(self, x: Value, scope: Scope) -> Value:
        raise NotImplementedError

    def __call__(self, x: Value) -> Value:
        current = _current.get(None)
        if current is None or not isinstance(x, Value):
            raise InputError(
                f"{self!r} was called on {type(x).__name__}, outside a model. Put it in "
                "nn.Sequential, or call it in the function given to nn.Model, and use predict."
            )
        return current.call(self, x)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


def require_shape(fits: bool, expected: str) -> None:
    if not fits:
        raise InputError(f"It takes {expected}. Change it, or the layer before it.")


class _Trace:
    def __init__(self, seed: int) -> None:
        self.scopes: dict[Layer, Scope] = {}
        self.layers: list[LayerInfo] = []
        self._random = np.random.default_rng(seed)
        self._counts: Counter[str] = Counter()

    def call(self, layer: Layer, x: Value) -> Value:
        if layer not in self.scopes:
            kind = type(layer).__name__.lower()
            self._counts[kind] += 1
            self.scopes[layer] = Scope(f"{kind}_{self._counts[kind]}", self._random)
        scope = self.scopes[layer]
        try:
            y = layer.forward(x, scope)
        except InputError as error:
            raise InputError(
                f"Layer {scope.name}, {layer!r}, was given shape {batched(x.shape[1:])}. {error}"
            ) from None
        self.layers.append(LayerInfo(scope.name, repr(layer), y.shape[1:]))
        return y


_current: ContextVar[_Trace] = ContextVar("trace")


def trace(forward: Callable[[Value], Value], input_shape: Shape, seed: int) -> Network:
    x, record = variable(INPUT, (BATCH, *input_shape)), _Trace(seed)
    token = _current.set(record)
    try:
        y = forward(x)
    except Constrained as error:
        raise InputError(ONE_BATCH) from error
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        error.add_note(
            "A model's function is given one stand-in for a batch, which holds no numbers. It can "
            "go through layers, +, -, *, /, reshape and nn.concatenate, but not through numpy."
        )
        raise
    finally:
        _current.reset(token)
    if not isinstance(y, Value) or y is x:
        raise InputError(f"The model's function returned {y!r}. Return the last layer's result.")
    graph, constants = Graph.of([x], [y])
    used = {name for node in graph.nodes for name in node.inputs}
    weights = {
        name: data
        for scope in record.scopes.values()
        for name, data in scope.weights.items()
        if name in used
    }
    shapes = {name: data.shape for name, data in weights.items()}
    return Network(Structure.of(graph, constants, shapes, tuple(record.layers)), weights, samples=0)
