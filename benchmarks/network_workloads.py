"""The networks that `bench networks` trains, each with two neighbouring shapes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import timing
from benchmarks.network_peers import RATE, Convolution, Problem
from kpcore import nn
from kpcore.graph.value import Shape
from kpcore.nn.tracing import Layer

NARROW = (64, 64, 64, 8)


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    """Of the dense layers, the input's first. Convolutions decide that one, so it is left out."""
    batch: int
    activation: str = "tanh"
    loss: str = "mse"
    image: Shape = ()
    convolutions: Sequence[Convolution] = ()
    length: int = 0
    """Of each sequence. If there is one, the first layer is a GRU."""
    steps: int = 50
    """In each timed call to a peer, and before each check."""

    def __str__(self) -> str:
        image = " x ".join(map(str, self.image)) + ", " * bool(self.image)
        widths = [*(layer.channels for layer in self.convolutions), *self.widths]
        sequence = f", {self.length} steps" * bool(self.length)
        return f"{image}{'-'.join(map(str, widths))}{sequence}, batch {self.batch:,}"

    @property
    def work(self) -> int:
        """The multiply-adds of the forward pass."""
        if self.length:
            features, hidden, classes = self.widths
            return self.batch * hidden * (3 * (features + hidden) * self.length + classes)
        total, shape = 0, self.image
        for layer in self.convolutions:
            total += layer.work(shape)
            shape = layer.output_shape(shape)
        return self.batch * (total + sum(a * b for a, b in itertools.pairwise(self._dense_widths)))

    @property
    def _dense_widths(self) -> tuple[int, ...]:
        shape = self.image
        for layer in self.convolutions:
            shape = layer.output_shape(shape)
        return (int(np.prod(shape)), *self.widths) if shape else self.widths

    def model(self, device: str) -> nn.Model:
        if self.length:
            features, hidden, classes = self.widths
            recurrent = nn.GRU(features, hidden), nn.Linear(hidden, classes)
            return nn.Sequential(*recurrent, input_shape=(self.length, features), device=device)
        if not self.image:
            return nn.mlp(self.widths, self.activation, device=device)
        layers, given = list[Layer](), self.image[0]
        for channels, size, stride, padding, pools in self.convolutions:
            layers += [nn.Conv2d(given, channels, size, stride=stride, padding=padding), nn.ReLU()]
            layers += [nn.MaxPool2d()] * pools
            given = channels
        layers.append(nn.Flatten())
        for pair in itertools.pairwise(self._dense_widths):
            layers += [nn.Linear(*pair), nn.ReLU()]
        return nn.Sequential(*layers[:-1], input_shape=self.image, device=device)

    def trainer(self, device: str, precision: str = "float32") -> nn.Trainer:
        model = self.model(device)
        model.precision = precision
        return nn.Trainer(model, self.loss, nn.Adam(RATE), self.batch)

    def step_seconds(self, device: str, precision: str = "float32") -> float:
        """The data set is one batch, so an epoch is a step."""
        problem, trainer = self.problem(), self.trainer(device, precision)
        fit = trainer.begin_fit(problem.x, problem.y, 2**30, budget_ms=timing.SLICE_MS)
        seconds = timing.step_seconds(timing.in_slices(fit))
        fit.cancel()
        return seconds

    def problem(self) -> Problem:
        model, random = self.model("cpu"), np.random.default_rng(0)
        x = random.standard_normal((self.batch, *model.input_shape), np.float32)
        y = np.sin(x.reshape(len(x), -1)[:, : model.output_shape[0]])
        targets = y if self.loss == "mse" else y.argmax(1)
        weights = [*model.get_weights().values()]
        return Problem(weights, x, targets, self.steps, self.activation, self.convolutions)


@dataclass(frozen=True)
class Row:
    workload: Workload
    neighbours: Sequence[Workload]
    target: float
    """In float32, against the peers in float32."""
    mixed_target: float = 0.0
    """With mixed precision, against the fastest peer at any precision. Zero leaves that out."""


def _dense(
    workload: Workload, *neighbours: tuple[tuple[int, ...], int]
) -> tuple[Workload, list[Workload]]:
    return workload, [replace(workload, widths=widths, batch=batch) for widths, batch in neighbours]


def _digits(side: int, first: int, second: int, batch: int) -> Workload:
    layers = [Convolution(channels, 3, padding=1, pools=True) for channels in (first, second)]
    return Workload((10,), batch, "relu", "cross_entropy", (1, side, side), layers)


def _camera(image: Shape, first: int, second: int, dense: int, batch: int) -> Workload:
    """The network of Mnih and others (2015). Its ReLUs soon part two roundings, so few steps."""
    layers = Convolution(first, 8, 4), Convolution(second, 4, 2), Convolution(second, 3)
    return Workload((dense, 6), batch, "relu", "cross_entropy", image, layers, steps=5)


def _recurrent(widths: tuple[int, ...], length: int, batch: int) -> Workload:
    return Workload(widths, batch, loss="cross_entropy", length=length)


_WIDER, _UNEVEN = (70, 72, 72, 6), (60, 80, 56, 10)
_N1 = Workload((96, 256, 256, 256, 6), 2048, "silu", "cross_entropy")
_M4 = Workload((784, 256, 256, 10), 1024)
ROWS = {
    "M1": Row(*_dense(Workload(NARROW, 256), (_WIDER, 250), (_UNEVEN, 300)), 3),
    "M2": Row(*_dense(Workload(NARROW, 4096), (_WIDER, 4000), (_UNEVEN, 5000)), 2),
    "M3": Row(*_dense(Workload(NARROW, 65536), (_WIDER, 60000), (_UNEVEN, 70000)), 1.5, 2),
    "M4": Row(*_dense(_M4, ((700, 300, 200, 10), 1000), ((900, 250, 250, 7), 1100)), 1.2, 1.3),
    "C1": Row(
        _digits(28, 16, 32, 256), (_digits(32, 12, 28, 250), _digits(26, 20, 36, 230)), 1.3, 1.3
    ),
    "N1": Row(
        *_dense(_N1, ((90, 200, 300, 250, 5), 2000), ((111, 272, 272, 272, 7), 1900)), 1.2, 1.5
    ),
    "N2": Row(
        _camera((3, 84, 84), 32, 64, 512, 256),
        (_camera((4, 72, 96), 28, 60, 500, 250), _camera((3, 100, 100), 36, 72, 400, 200)),
        1,
        1,
    ),
    "N3": Row(
        _recurrent((32, 128, 8), 32, 256),
        (_recurrent((30, 120, 6), 40, 250), _recurrent((45, 100, 9), 36, 330)),
        2,
    ),
}
