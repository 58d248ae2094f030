"""Activations."""

from __future__ import annotations

import math

from kpcore.graph.value import Value, apply
from kpcore.nn.checks import as_fraction
from kpcore.nn.tracing import Layer, Scope, require_shape


class ReLU(Layer):
    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("relu", x)


class Tanh(Layer):
    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("tanh", x)


class Sigmoid(Layer):
    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("sigmoid", x)


class Softplus(Layer):
    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("softplus", x)


class SiLU(Layer):
    def forward(self, x: Value, scope: Scope) -> Value:
        return x * apply("sigmoid", x)


class GELU(Layer):
    """The tanh approximation, written as the sigmoid that it equals."""

    def forward(self, x: Value, scope: Scope) -> Value:
        gain = math.sqrt(8 / math.pi)
        return x * apply("sigmoid", x * (gain + 0.044715 * gain * x * x))


class LeakyReLU(Layer):
    def __init__(self, slope: float = 0.01) -> None:
        self.slope = as_fraction("slope", slope)

    def forward(self, x: Value, scope: Scope) -> Value:
        return apply("maximum", x * self.slope, x)


class Softmax(Layer):
    """Over the last axis. The loss "cross_entropy" has its own, so leave this out for it."""

    def forward(self, x: Value, scope: Scope) -> Value:
        require_shape(len(x.shape) > 1, "(batch, ..., features)")
        axis = len(x.shape) - 1
        powers = apply("exp", x - apply("stop_gradient", apply("max", x, axes=(axis,))))
        return powers / powers.sum(axis)


ACTIVATIONS: dict[str, type[Layer]] = {
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "gelu": GELU,
    "silu": SiLU,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "softplus": Softplus,
}
