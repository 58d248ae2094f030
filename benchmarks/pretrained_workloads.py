"""The workloads P1 to P4, each with two neighbouring shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import pretrained_models as models
from benchmarks.timing import Floats
from benchmarks.torch_models import fold_norms, to_onnx
from kpcore import nn
from kpcore.graph.value import Array

NEW_TOKENS = 16
"""The tokens that are timed after the cache is set, each with one more before it."""
FLOAT32, MIXED = ("float32", "float32"), ("mixed", "float16")


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    network: Any
    inputs: Mapping[str, Array]
    target: float
    settings: Sequence[tuple[str, str]] = (FLOAT32, MIXED)
    """kpcore's precision and its weights' format, for each way that is timed."""
    free: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """The free axes of its ONNX file."""
    bounds: Mapping[str, int] = field(default_factory=dict)
    cache: Mapping[str, Array] = field(default_factory=dict)
    """The first values of the inputs that are carried."""
    lengthened: Callable[[int], Mapping[str, Array]] | None = None
    """Gives inputs of another length."""
    bakes: bool = True

    @property
    def carry(self) -> dict[str, str]:
        return {f"next {name}": name for name in self.cache}

    @property
    def profiled(self) -> dict[str, Array]:
        return {**self.inputs, **self.cache}

    @cached_property
    def onnx(self) -> bytes:
        names: dict[str, Any] = {
            "input_names": [*self.profiled],
            "output_names": ["y", *self.carry],
        }
        return to_onnx(
            self.network, self._tensors, dynamic_axes=self.free, opset_version=17, **names
        )

    @cached_property
    def expected(self) -> Floats:
        with torch.no_grad():
            found = self.network(*self._tensors)
        return np.asarray((found[0] if self.cache else found).numpy())

    @cached_property
    def work(self) -> int:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            self.network(*self._tensors)
        return int(counter.get_total_flops())

    def start(self, model: nn.Model) -> Floats:
        """The first output, of a call that also sets the cache."""
        return model.run(self.profiled)["y"]

    @property
    def _tensors(self) -> list[Any]:
        return [torch.from_numpy(array) for array in self.profiled.values()]


def _seeded(build: Callable[..., Any], *arguments: Any) -> Any:
    torch.manual_seed(0)
    return fold_norms(build(*arguments).eval()).requires_grad_(False)


def _sentence(length: int) -> dict[str, Array]:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, length))
    return {"ids": ids, "mask": np.ones_like(ids)}


def _picture(height: int, width: int) -> dict[str, Array]:
    return {"x": np.random.default_rng(0).random((1, 3, height, width), np.float32)}


def encoder(length: int = 32, width: int = 384) -> Workload:
    free = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
    name, network = f"{length} tokens, {width} wide", _seeded(models.SentenceEncoder, width)
    bounds = {"batch": 1, "length": 128}
    return Workload(
        name, network, _sentence(length), 1, free=free, bounds=bounds, lengthened=_sentence
    )


def language_model(past: int = 128, layers: int = 12) -> Workload:
    values = np.random.default_rng(0).standard_normal((2 * layers, 1, 12, past, 64), np.float32)
    cache = {f"cache {index}": own for index, own in enumerate(values)}
    free = {name: {2: "past"} for name in cache}
    name, network = f"{layers} layers after {past} tokens", _seeded(models.LanguageModel, layers)
    settings, token = (FLOAT32, ("float32", "int8")), {"ids": np.array([[464]])}
    return Workload(name, network, token, 1.5, settings, free, {"past": 256}, cache)


def style(height: int = 360, width: int = 640, channels: int = 128) -> Workload:
    name, network = (
        f"{width} x {height}, {channels} channels",
        _seeded(models.style_transfer, channels),
    )
    return Workload(name, network, _picture(height, width), 1, bakes=False)


def classifier(side: int = 224, scale: float = 1.0) -> Workload:
    name, network = f"{side} x {side}, widths times {scale}", _seeded(models.mobilenet_v2, scale)
    return Workload(name, network, _picture(side, side), 1.2)


WORKLOADS: dict[str, Sequence[Callable[[], Workload]]] = {
    "P1": (encoder, partial(encoder, 45), partial(encoder, 28, 456)),
    "P2": (language_model, partial(language_model, 75), partial(language_model, 200, 9)),
    "P3": (style, partial(style, 300, 532), partial(style, 404, 720, 108)),
    "P4": (classifier, partial(classifier, 200, 1.1), partial(classifier, 260, 0.9)),
}
