"""Makes the network that a KomputeModel describes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import kpcore
from kpcore import nn

# From the shape of a row that reaches a layer, and the settings of KomputeModel.LAYER_KINDS.
_KINDS: dict[str, Callable[..., Any]] = {
    "linear": lambda shape, units: nn.Linear(shape[-1], units),
    "conv2d": lambda shape, channels, **rest: nn.Conv2d(shape[0], channels, **rest),
    "conv1d": lambda shape, channels, **rest: nn.Conv1d(shape[-1], channels, **rest),
    "gru": lambda shape, units, **rest: nn.GRU(shape[-1], units, **rest),
    "lstm": lambda shape, units, **rest: nn.LSTM(shape[-1], units, **rest),
    "layer_norm": lambda shape: nn.LayerNorm(shape[-1]),
    "fourier_features": lambda shape, **rest: nn.FourierFeatures(shape[-1], **rest),
}
_SHAPELESS_KINDS: dict[str, Callable[..., Any]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "softmax": nn.Softmax,
    "max_pool2d": nn.MaxPool2d,
    "avg_pool2d": nn.AvgPool2d,
    "upsample": nn.Upsample,
    "flatten": nn.Flatten,
    "dropout": nn.Dropout,
    "embedding": nn.Embedding,
}
_SEQUENCE_KINDS = {"gru", "lstm", "conv1d"}


def build(input_shape: list[int], layers: list[dict[str, Any]], seed: int) -> nn.Model:
    def forward(x: Any) -> Any:
        for index, description in enumerate(layers):
            later = {layer["kind"] for layer in layers[index + 1 :]}
            if "return_sequences" in description and later & _SEQUENCE_KINDS:
                description = description | {"return_sequences": True}
            x = _layer(index, x.shape[1:], **description)(x)
        return x

    return nn.Model(forward, input_shape, seed=seed, device="cpu")


def _layer(index: int, shape: tuple[int, ...], kind: str, **settings: float) -> Any:
    # JSON gives every number as a float.
    given = {key: int(value) if value % 1 == 0 else value for key, value in settings.items()}
    try:
        return _KINDS[kind](shape, **given) if kind in _KINDS else _SHAPELESS_KINDS[kind](**given)
    except kpcore.KomputeError as error:
        raise kpcore.KomputeError(f"Layer {index} ({kind}, {settings}): {error}") from error
