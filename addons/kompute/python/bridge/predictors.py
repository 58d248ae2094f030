"""The Python executor's predictors. They offer kpcore's own through the ports of baked plans.

So they choose a device for each size of call, and compute a tiny batch straight in numpy.
"""

from __future__ import annotations

import copy
import functools
import json
import math
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kpcore import nn, rl
from kpcore.bake import playing
from kpcore.bake.plans import ports_json
from kpcore.compiler.logistic.layout import output_count
from kpcore.compiler.logistic.training import FEATURE
from kpcore.compiler.ports import TENSOR, Bounds, Port, Role
from kpcore.compiler.rl import acting
from kpcore.errors import InputError
from kpcore.graph import decoding
from kpcore.graph.value import Shape, variable
from kpcore.linear import predictor as linear
from kpcore.nn import text
from kpcore.nn.network import Compressed, Network
from kpcore.rl.state import State
from kpcore.runtime import backends
from kpcore.runtime.direct import Direct
from kpcore.runtime.function import RowFunction

from .dispatch import BadInputError
from .models import opened
from .named import run_named, shaped
from .objects import objects
from .sessions import require_within

Array = NDArray[Any]


class Predictor(ABC):
    """`_held` pairs a number with what is made of the tensors that the addon knows by it."""

    def __init__(
        self, shapes: Mapping[str, Shape], held: Any, compressed: Mapping[str, Compressed] = {}
    ) -> None:
        self._types = {n: compressed[n].dtype if n in compressed else np.float32 for n in shapes}
        self.ports = {
            TENSOR + name: _port(Role.PARAMETER, *s or (1,)) for name, s in shapes.items()
        }
        self._shapes, self._held = shapes, (0, held)

    def predict(
        self, query: dict[str, Any], version: int, data: dict[str, Array] | None
    ) -> dict[str, Array] | None:
        """None if it has other tensors than those of `version`, and `data` does not bring them."""
        known, held = self._held
        if data is not None:
            tensors = {n: data[n].view(self._types[n]).reshape(s) for n, s in self._shapes.items()}
            known, held = self._held = version, self._holding(held, tensors)
        if known != version:
            return None
        try:
            found = self._run(held, query)
        except InputError as error:
            raise BadInputError(str(error)) from error
        for program in (name for name in query["programs"][1:] if name not in found):
            found[program] = _decoded(program, found["y"], query["settings"])
        wanted = query["outputs"] or dict.fromkeys(found, 0)
        return {name: found[name][:, :n] if n else found[name] for name, n in wanted.items()}

    def predict_floats(self, version: int, rows: Array) -> bytes:
        return b""

    def _take_rows(self, shape: Shape, bounds: Bounds, **outputs: Shape) -> None:
        self.ports["x"] = replace(_port(Role.INPUT, 1, *shape), bounds=bounds)
        self.ports |= {name: _port(Role.OUTPUT, 1, *own) for name, own in outputs.items()}

    def _rows(self, query: dict[str, Any]) -> Array:
        rows: Array = query["inputs"]["x"].reshape(-1, *self.ports["x"].shape[1:])
        require_within(self.ports["x"], rows)
        return rows

    @abstractmethod
    def _holding(self, earlier: Any, tensors: dict[str, Array]) -> Any: ...

    @abstractmethod
    def _run(self, held: Any, query: dict[str, Any]) -> dict[str, Array]:
        """The ports that the query's first program writes."""


class ForNetwork(Predictor):
    def __init__(self, model: nn.Model) -> None:
        structure = model._network.structure
        # The host has made features of the rows already.
        model._network = Network(structure, model._network.weights)
        super().__init__(structure.variables, model, structure.compressed)
        self._row_shape: Shape | None = None
        self._state = 0
        try:
            self._take_rows(model.input_shape, structure.input_bounds, y=model.output_shape)
            self._row_shape = (-1, *model.input_shape)
        except InputError:
            pass  # An imported model may not work row by row. It then has no such ports.

    def predict_floats(self, version: int, rows: Array) -> bytes:
        known, model = self._held
        if known != version or not self._row_shape:
            return b""
        outputs: Array = model.predict(rows.reshape(self._row_shape))
        return outputs.tobytes()

    def _holding(self, earlier: nn.Model, tensors: dict[str, Array]) -> nn.Model:
        # A shallow copy shares the compiled plans, and leaves other threads their weights.
        model, structure = copy.copy(earlier), earlier._network.structure
        statistics = {name: tensors.pop(name) for name in structure.statistics}
        model._network = Network(structure.with_statistics(statistics), tensors)
        return model

    def _run(self, held: nn.Model, query: dict[str, Any]) -> dict[str, Array]:
        if query["programs"] == ["run"]:
            if query["state"] != self._state:
                held.reset_state()
                self._state = query["state"]
            return run_named(held, query["inputs"])
        given = query["inputs"]["x"]
        rows = given.reshape(self._row_shape) if self._row_shape else shaped(held.inputs[0], given)
        return {"y": held.predict(rows)}


class ForText(ForNetwork):
    """A language model, wrapped for one task. It also says how long the GPU took."""

    def __init__(self, model: nn.Model, task: str) -> None:
        wrapped, self.limits = text.model_for(model, task)
        super().__init__(wrapped)
        self._warm = weakref.WeakSet[object]()

    def _run(self, held: nn.Model, query: dict[str, Any]) -> dict[str, Array]:
        start = time.perf_counter()
        found = super()._run(held, query)
        seconds, plan = time.perf_counter() - start, held._latest and held._latest.inference
        # A plan's first run is mostly compiling, which takes none of the GPU's time.
        counts = plan is not None and plan in self._warm
        self._warm.update([plan] if plan else [])
        return found | {"gpu_ms": np.array([1000 * seconds * counts], np.float32)}


class ForLogisticRegression(Predictor):
    def __init__(self, features: int, classes: int, device: str) -> None:
        outputs = output_count(classes)
        super().__init__(
            {"weights": (outputs, features), "bias": (outputs,), "mean": (features,)}, {}
        )
        self._take_rows((features,), FEATURE, y=(outputs,))
        self._device, self._logits = (
            device,
            linear.Predictor((outputs, features), gives_logits=True),
        )

    def _holding(self, earlier: Any, tensors: dict[str, Array]) -> dict[str, Array]:
        return {TENSOR + name: data for name, data in tensors.items()}

    def _run(self, held: dict[str, Array], query: dict[str, Any]) -> dict[str, Array]:
        return {"y": self._logits.answer(held, self._rows(query), self._device)}


class ForPolicy(Predictor):
    def __init__(self, policy: rl.Policy) -> None:
        self._policy, design = policy, policy._state.design
        super().__init__(design.tensors, policy._state)
        self.ports |= {name: _port(Role.INPUT, 1, n) for name, n in design.row_inputs.items()}
        written = [pair for ports in acting.programs(design, 1).values() for pair in ports.items()]
        self._take_rows(
            (design.inputs,), acting.OBSERVATION, **{n: v.shape[1:] for n, v in written}
        )

    def _holding(self, earlier: State, tensors: dict[str, Array]) -> State:
        return State.of(earlier.design, tensors)

    def _run(self, held: State, query: dict[str, Any]) -> dict[str, Array]:
        rows, settings = len(self._rows(query)), query["settings"]
        given = {name: values.reshape(rows, -1) for name, values in query["inputs"].items()}
        if temperature := "temperature" in settings and settings["temperature"].item():
            given["uniform"] = acting.draws(held.design, settings["key"], rows)
            given["temperature"] = np.full((rows, 1), temperature, np.float32)
        wanted = tuple(query["outputs"])
        return self._policy._actor.decide(held, given, wanted, self._policy.device)[0]


class ForPlaying(Predictor):
    """Another tool's policy."""

    def __init__(self, model: nn.Model) -> None:
        network, self._device = model._network, model.device
        structure = network.structure
        tensors = self._holding(None, {**network.weights, **structure.statistics})
        super().__init__(structure.variables, tensors, structure.compressed)
        play = self._play = playing.Playing(structure)
        self.ports |= {name: _port(Role.INPUT, *shape) for name, shape in play.inputs.items()}
        self.ports |= {"keys": _port(Role.INPUT, 1, 1), "forbidden": _port(Role.INPUT, 1, 1)}
        self._take_rows(play.inputs["x"][1:], play.bounds, y=play.one["y"].shape[1:])
        self.ports |= play.layout()
        self._decoder = Direct([*playing.decoder(2, play.one["y"].size).values()])
        self._function = RowFunction(
            lambda rows: [*play.outputs(rows or 2).values()], play.cost, play.cost.gain
        )

    def _holding(self, earlier: Any, tensors: dict[str, Array]) -> dict[str, Array]:
        return {TENSOR + name: data for name, data in tensors.items()}

    def _run(self, held: dict[str, Array], query: dict[str, Any]) -> dict[str, Array]:
        rows = len(self._rows(query))
        given = {name: data.reshape(rows, -1) for name, data in query["inputs"].items()}
        inputs = {name: given[name] for name in self._play.inputs}
        outputs, _ = self._function(held, inputs, rows, self._device)
        if not all(np.isfinite(output).all() for output in outputs):
            raise InputError("The policy's outputs overflow. Check the agents' observations.")
        found = dict(zip(self._play.one, outputs, strict=True))
        given |= query["settings"] | found
        given["action_ranks"] = given["action_ranks"].reshape(-1, found["y"].shape[1])
        actions, shares = (output.reshape(rows, -1) for output in self._decoder.run(given))
        return found | {"actions": actions, "shares": shares}


def open_predictor(handle: int, request: dict[str, Any]) -> str:
    device = request["device"]
    model = opened(request["model"], device)
    predictor: Predictor
    if isinstance(model, nn.Model) and request["name"] in text.TASKS:
        predictor = ForText(model, request["name"])
    elif isinstance(model, nn.Model):
        model.precision = request["precision"]
        model.carry = json.loads(request["file"].get("carry", "{}"))
        predictor = ForPlaying(model) if request["name"] == "play" else ForNetwork(model)
    elif isinstance(model, rl.Policy):
        predictor = ForPolicy(model)
    else:
        backends.choose(device, 0.0)
        predictor = ForLogisticRegression(**request["sizes"], device=device)
    objects[handle] = predictor
    return json.dumps(ports_json(predictor.ports))


def predict(handle: int, *arguments: Any) -> dict[str, Array] | None:
    predictor: Predictor = objects[handle]
    return predictor.predict(*arguments)


def limits(handle: int) -> dict[str, int]:
    predictor: ForText = objects[handle]
    return predictor.limits._asdict()


def _port(role: Role, *shape: int) -> Port:
    return Port(role, shape, ())


def _decoded(program: str, outputs: Array, settings: dict[str, Array]) -> Array:
    width = math.prod(outputs.shape[1:])
    given = settings | {"y": outputs.reshape(-1, 1, width)}
    if "lift" not in given:
        given |= decoding.class_settings(width, decoding.Link(given["link"].item()))
    return _decoder(program).run(given)[0].reshape(len(outputs), -1)


@functools.cache
def _decoder(program: str) -> Direct:
    return Direct([decoding.programs(variable("y", (1, 1, 2)))[program][program]])


OPERATIONS = {"open": open_predictor, "predict": predict, "limits": limits}
