"""Layers that work on the last axis, or on any shape."""

from __future__ import annotations

import math

import numpy as np

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph.value import Value, apply
from kpcore.nn.checks import as_fraction, as_whole
from kpcore.nn.network import batched
from kpcore.nn.tracing import Layer, Scope, require_shape
from kpcore.onnx.operators.limits import require_size


def _require_width(x: Value, width: int) -> None:
    require_shape(len(x.shape) > 1 and x.shape[-1] == width, batched((*x.shape[1:-1], width)))


def _along_last(x: Value, matrix: Value | np.ndarray) -> Value:
    if len(x.shape) == 2:
        return x @ matrix
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(-1, *x.shape[1:-1], matrix.shape[1])


class Linear(Layer):
    """`x @ weight + bias`. The weight's shape is (in_features, out_features)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = inputs.as_count("in_features", in_features)
        self.out_features = inputs.as_count("out_features", out_features)
        self.bias = bool(bias)

    def forward(self, x: Value, scope: Scope) -> Value:
        fan_in, width = self.in_features, self.out_features
        _require_width(x, fan_in)
        y = _along_last(x, scope.uniform("weight", (fan_in, width), fan_in))
        return y + scope.uniform("bias", (width,), fan_in) if self.bias else y


class Embedding(Layer):
    """Replaces each whole number from 0 to `count` - 1 with a learned vector of `width`."""

    def __init__(self, count: int, width: int) -> None:
        self.count = inputs.as_count("count", count)
        self.width = inputs.as_count("width", width)
        if self.count > 1 << 24:
            raise InputError(f"count is {count}; float32 indices allow up to {1 << 24}.")

    def forward(self, x: Value, scope: Scope) -> Value:
        require_size((self.count, self.width), "The table")
        table = scope.parameter("weight", scope.random.normal(size=(self.count, self.width)))
        return apply("gather", table, x)


class LayerNorm(Layer):
    """Standardises the last axis, and then scales and shifts it by learned amounts."""

    def __init__(self, features: int, epsilon: float = 1e-5) -> None:
        self.features = inputs.as_count("features", features)
        self.epsilon = inputs.as_amount("epsilon", epsilon)

    def forward(self, x: Value, scope: Scope) -> Value:
        _require_width(x, self.features)
        axis = len(x.shape) - 1
        centered = x - x.mean(axis)
        spread = apply("sqrt", (centered * centered).mean(axis) + self.epsilon)
        weight = scope.parameter("weight", np.ones(self.features))
        return centered / spread * weight + scope.parameter("bias", np.zeros(self.features))


class Dropout(Layer):
    """While training, zeroes a share `rate` of the elements and scales up the rest."""

    def __init__(self, rate: float = 0.5) -> None:
        self.rate = as_fraction("rate", rate)

    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("dropout", x, rate=self.rate) if self.rate else x


class Flatten(Layer):
    """Joins every axis but the batch's."""

    def forward(self, x: Value, scope: Scope) -> Value:
        return x.reshape(-1, math.prod(x.shape[1:]))


class FourierFeatures(Layer):
    """The sines and then the cosines of `frequencies` fixed, random projections.

    It lets a small network learn fine detail from coordinates. `scale` is the standard deviation
    of the frequencies, in cycles for each unit of the input.
    """

    def __init__(self, in_features: int, frequencies: int, scale: float = 1.0) -> None:
        self.in_features = inputs.as_count("in_features", in_features)
        self.frequencies = inputs.as_count("frequencies", frequencies)
        self.scale = inputs.as_amount("scale", scale)

    def forward(self, x: Value, scope: Scope) -> Value:
        _require_width(x, self.in_features)
        size = (self.in_features, self.frequencies)
        require_size((*size, 2), "The table of waves")
        waves = scope.random.normal(0, 2 * math.pi * self.scale, size)
        # A cosine is a shifted sine, so one product with one epilogue makes both halves.
        phases = np.repeat([0, math.pi / 2], self.frequencies)
        return apply("sin", _along_last(x, np.tile(waves, 2)) + phases)


def concatenate(*values: Value, axis: int = 1) -> Value:
    """Join branches of a model. Axis 1 is that of the features, or of an image's channels."""
    if not values or not all(isinstance(value, Value) for value in values):
        raise InputError("concatenate takes layers' results, each as an argument of its own.")
    rank = len(values[0].shape)
    place = axis + rank if isinstance(axis, int | np.integer) and -rank <= axis < 0 else axis
    if as_whole("axis", place) == 0:
        raise InputError(f"axis is {axis}, which is the batch's. Use 1 or more.")
    return apply("concatenate", *values, axis=int(place))
