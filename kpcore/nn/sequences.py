"""Layers for sequences, of shape (batch, steps, features), with the oldest step first."""

from __future__ import annotations

from kpcore import inputs
from kpcore.errors import InputError
from kpcore.graph import recurrence
from kpcore.graph.value import Value, apply
from kpcore.nn.checks import as_whole
from kpcore.nn.tracing import Layer, Scope, require_shape


def _require_sequence(x: Value, features: int) -> None:
    if len(x.shape) == 2:
        raise InputError(
            "It takes (batch, steps, features). Give the model an input_shape of steps and "
            "features, or put an embedding before it. A GRU or an LSTM before it needs "
            "return_sequences."
        )
    require_shape(x.shape[2:] == (features,), f"(batch, steps, {features})")


class _Recurrent(Layer):
    _GATES: int

    def __init__(self, input_size: int, hidden_size: int, return_sequences: bool = False) -> None:
        self.input_size = inputs.as_count("input_size", input_size)
        self.hidden_size = inputs.as_count("hidden_size", hidden_size)
        self.return_sequences = bool(return_sequences)

    def forward(self, x: Value, scope: Scope) -> Value:
        _require_sequence(x, self.input_size)
        steps, size, width = x.shape[1], self.hidden_size, self._GATES * self.hidden_size
        weight = scope.uniform("weight", (self.input_size, width), size)
        gates = x.reshape(-1, self.input_size) @ weight + scope.uniform("bias", (width,), size)
        recurrent = scope.uniform("recurrent_weight", (size, width), size)
        states = self._states(gates.reshape(-1, steps, width), recurrent, scope)
        if self.return_sequences:
            return states
        return apply("slice", states, axis=1, start=steps - 1, stop=steps).reshape(-1, size)

    def _states(self, gates: Value, weight: Value, scope: Scope) -> Value:
        raise NotImplementedError


class GRU(_Recurrent):
    """Reads a sequence from a state of zeros. It gives the last state, (batch, hidden_size), or
    with `return_sequences` the state after each step.

    Its weights are the transposes of PyTorch's, with the gates in the same order.
    """

    _GATES = 3

    def _states(self, gates: Value, weight: Value, scope: Scope) -> Value:
        bias = scope.uniform("recurrent_bias", weight.shape[1:], self.hidden_size)
        return recurrence.gru(gates, weight, bias)


class LSTM(_Recurrent):
    """Used like `GRU`. Its one bias stands for the sum of PyTorch's two."""

    _GATES = 4

    def _states(self, gates: Value, weight: Value, scope: Scope) -> Value:
        return recurrence.lstm(gates, weight)


class Conv1d(Layer):
    """Slides along the steps. Unlike PyTorch's, it has the channels last, as a GRU does.

    The weight's shape is (out_channels, in_channels, kernel_size). Padding is zeros, at both ends.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        bias: bool = True,
    ) -> None:
        self.in_channels = inputs.as_count("in_channels", in_channels)
        self.out_channels = inputs.as_count("out_channels", out_channels)
        self.kernel_size = inputs.as_count("kernel_size", kernel_size)
        self.stride = inputs.as_count("stride", stride)
        self.padding = as_whole("padding", padding)
        self.bias = bool(bias)

    def forward(self, x: Value, scope: Scope) -> Value:
        channels, outputs, size = self.in_channels, self.out_channels, self.kernel_size
        _require_sequence(x, channels)
        fewest = size - 2 * self.padding
        require_shape(x.shape[1] >= fewest, f"(batch, at least {fewest} steps, {channels})")
        weight = scope.uniform("weight", (outputs, channels, size), channels * size)
        # As images that are one pixel high.
        images = x.transpose(0, 2, 1).reshape(-1, channels, 1, x.shape[1])
        filters = weight.reshape(outputs, channels, 1, size)
        y = apply("conv2d", images, filters, stride=(1, self.stride), padding=(0, self.padding))
        y = y.reshape(-1, outputs, y.shape[3]).transpose(0, 2, 1)
        return y + scope.uniform("bias", (outputs,), channels * size) if self.bias else y
