"""`BakedRun`: an imported model's baked plan, run through kpcore as one submission a call."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from benchmarks.timing import Floats
from kpcore import nn
from kpcore.bake import Replay, bake
from kpcore.bake.file import Baked
from kpcore.bake.running import LENGTH
from kpcore.compiler.format import Span
from kpcore.compiler.ports import TENSOR
from kpcore.graph.value import Array
from kpcore.runtime.vulkan_executor import VulkanExecutor


class BakedRun:
    """Each call sends the inputs that are not carried, with the first call's lengths."""

    def __init__(
        self, model: nn.Model, inputs: Mapping[str, Array], carry: Mapping[str, str]
    ) -> None:
        model.save(file := io.BytesIO())
        request = {"kind": "carry", "carry": json.dumps(dict(carry))}
        content = bake(request, file.getvalue())
        baked = Baked.from_bytes(content, "The plans")
        form = json.loads(baked.blobs["forms/run"])[0]
        axes = (zip(form["inputs"][name], x.shape, strict=True) for name, x in inputs.items())
        lengths = {
            own["sum"][0][1]: n for pairs in axes for own, n in pairs if isinstance(own, dict)
        }
        room = lengths | {name: _value(grown, lengths) for name, grown in form["growing"]}
        key = next(
            entry["key"]
            for entry in baked.plans
            if all(entry["sizes"][LENGTH + name] >= size for name, size in room.items())
        )
        self._session = session = Replay(content).load(key, model.device)
        ports, weights = session.plan.ports, model._network.weights
        padded = {f"in/{name}": _padded(x, ports[f"in/{name}"].shape) for name, x in inputs.items()}
        numbers = {name: np.float32(_value(own, lengths)) for name, own in form["lengths"].items()}
        given: dict[str, Any] = {TENSOR + name: data for name, data in weights.items()}
        given |= padded | numbers
        session.write({name: data for name, data in given.items() if name in ports})
        self._sent = [x for name, x in padded.items() if name[3:] not in carry.values()]
        names = [*(name for name in padded if name[3:] not in carry.values()), "out/y"]
        spans = [
            Span(buffer, start, start + 4 * math.prod(ports[name].shape), name != "out/y")
            for name in names
            for buffer, start, _ in ports[name].places
        ]
        assert isinstance(session.executor, VulkanExecutor)
        self._batch, windows = session.executor.round_trip("run", spans)
        *self._windows, result = (
            window.view(np.float32).reshape(ports[name].shape)
            for window, name in zip(windows, names, strict=True)
        )
        self._result = result[tuple(slice(_value(n, lengths)) for n in form["outputs"]["y"])]
        self.first = self()

    def __call__(self) -> Floats:
        for window, array in zip(self._windows, self._sent, strict=True):
            window[...] = array
        self._batch.start()
        self._batch.wait_eagerly()
        return self._result.copy()


def _value(formula: Any, lengths: Mapping[str, int]) -> int:
    if not isinstance(formula, dict):
        return int(formula)
    return sum(n * math.prod(lengths[name] for name in names) for n, *names in formula["sum"])


def _padded(array: Array, shape: tuple[int, ...]) -> Floats:
    more = [(0, room - size) for room, size in zip(shape, array.shape, strict=True)]
    return np.pad(array, more).astype(np.float32)
