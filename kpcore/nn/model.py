"""`Model`, and the usual ways to make one."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore.errors import InputError
from kpcore.graph.stored import Graph
from kpcore.graph.value import Shape, Value
from kpcore.modelfile import ModelFile, reading
from kpcore.nn import arrays, storage
from kpcore.nn.activations import ACTIVATIONS
from kpcore.nn.checks import as_names, as_shape, as_whole, chosen
from kpcore.nn.feeds import as_carry, as_prediction, require_names
from kpcore.nn.layers import Linear
from kpcore.nn.network import INPUT, OUTPUT, Network, Rows
from kpcore.nn.predictor import Predictor
from kpcore.nn.runner import Runner
from kpcore.nn.tracing import Layer, trace
from kpcore.onnx.operators.program import Port, Program
from kpcore.runtime import backends
from kpcore.runtime.padded import Where
from kpcore.runtime.profile import Profile, gpu_for


class Model:
    """A network and its weights.

    Args:
        forward: Called once, with a stand-in for a batch. It calls layers, joins their results
            with `+`, `-`, `*`, `/` or `concatenate`, and returns the output.
        input_shape: The shape of one row.
        seed: Decides the first weights.
        device: Where `predict` runs: "auto", "cpu", "vulkan" or "vulkan:N".
        precision: "float32", or "mixed" to let a GPU's matrix units multiply in float16.
    """

    _network: Network
    _predictor: Predictor | None
    _runner: Runner | None
    _latest: Predictor | Runner | None
    _labels: tuple[str, ...]
    _carry: Mapping[str, str]
    _owner: object
    """Marks the one run that may change the weights."""

    def __init__(
        self,
        forward: Callable[[Value], Value],
        input_shape: int | Sequence[int],
        *,
        seed: int = 0,
        device: str = "auto",
        precision: str = "float32",
    ) -> None:
        if not callable(forward):
            raise InputError(f"forward is {forward!r:.80}; give a function, or use nn.Sequential.")
        shape = as_shape("input_shape", input_shape)
        self._start(trace(forward, shape, as_whole("seed", seed)), device)
        self.precision = precision

    def predict(self, x: Rows) -> NDArray[np.float32]:
        """The last layer's output for each row. Any thread may call it.

        An imported model must have one real input, and gives the first output computed from it.
        """
        network, predictor = self._network, self._predictor
        if predictor is None or predictor.structure is not network.structure:
            if self._carry or not network.structure.predicts_rows:
                return self._predict_by_name(x)  # type: ignore[arg-type]
            predictor = self._predictor = Predictor(network.structure)
        answers, backend = predictor.answer(network, x, self.device, self._precision)
        self.device_, self.device_reason_ = backend.id, backend.reason
        self._latest = predictor
        return answers

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Every output by name, from the inputs by name. Any thread may call it.

        An input that is only handed back, such as a policy's unused state, may be left out, and
        so may one that is carried.
        """
        network, runner = self._network, self._runner
        if isinstance(network.structure.source, Graph):
            require_names(inputs, self.inputs, self.inputs)
            return {OUTPUT: self.predict(inputs[INPUT])}
        if runner is None or runner.structure is not network.structure:
            runner = self._runner = Runner(network.structure, self._carry)
        outputs, backend = runner.run(network, inputs, Where(self.device, self._precision))
        self.device_, self.device_reason_ = backend.id, backend.reason
        self._latest = runner
        return outputs

    def reset_state(self) -> None:
        """Forget what `carry` has kept, so that the next call starts from zeros."""
        if self._runner:
            self._runner.reset()

    def profile(self, x: ArrayLike | Mapping[str, ArrayLike]) -> Profile:
        """Time each kernel that the GPU runs for `predict(x)`, or for `run(x)` if x is a dict."""
        twin = model_of(self._network, "cpu")
        twin.device, twin.precision, twin.carry = gpu_for(self.device), self.precision, self.carry
        by_input = isinstance(x, Mapping) and not self._network.features.names
        (twin.run if by_input else twin.predict)(x)  # type: ignore[arg-type]
        inference = twin._latest.inference if twin._latest else None
        return Profile.joined(inference.profiles() if inference else [])

    def save(self, path: str | os.PathLike[str] | BinaryIO) -> None:
        """Write a `.kpmodel` file, atomically. `kpcore.load` opens it."""
        storage.to_file(self._network, self._labels).write(path)

    def get_weights(self) -> dict[str, NDArray[Any]]:
        """A copy of each parameter, under a name such as "linear_1.weight", and of any scaling."""
        return arrays.arrays_of(self._network)

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace the arrays that `weights` names. A run in progress loses its hold."""
        self._network, self._owner = arrays.with_arrays(self._network, weights), None

    @property
    def labels(self) -> tuple[str, ...]:
        """Names for the classes, in the order of the outputs. They are saved with the model."""
        return self._labels

    @labels.setter
    def labels(self, names: Sequence[str]) -> None:
        self._labels = as_names("labels", names)

    @property
    def carry(self) -> Mapping[str, str]:
        """Outputs, each with the input that it feeds in the next call. They stay on the device.

        Setting it resets the state. Like `device`, it is not saved with the model.
        """
        return MappingProxyType(self._carry)

    @carry.setter
    def carry(self, names: Mapping[str, str]) -> None:
        self._carry = as_carry(names, self._network.structure.source)
        self._predictor = self._runner = None

    @property
    def precision(self) -> str:
        """For `predict` and for training. Like `device`, it is not saved with the model."""
        return self._precision

    @precision.setter
    def precision(self, value: str) -> None:
        chosen("precision", value, dict.fromkeys(("float32", "mixed")))
        self._precision = value

    @property
    def placement_(self) -> dict[str, str]:
        """The device that held each parameter when it last predicted."""
        inference = self._latest.inference if self._latest else None
        places = inference.placement if inference else {}
        return {name: places.get(name, "cpu") for name in self._network.weights}

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The name, type and shape of each. A string in a shape names a length that may vary."""
        return self._network.structure.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._network.structure.outputs

    @property
    def input_shape(self) -> Shape:
        return self._network.structure.input_shape

    @property
    def output_shape(self) -> Shape:
        return self._network.structure.output_shape

    def __repr__(self) -> str:
        layers = self._network.structure.layers
        lines = "".join(f"\n  {layer.name}: {layer.description}" for layer in layers)
        if isinstance(self._network.structure.source, Graph):
            return f"<{type(self).__name__} {self.input_shape} -> {self.output_shape}{lines}>"
        given, made = (", ".join(map(Port.spelt, side)) for side in (self.inputs, self.outputs))
        return f"<{type(self).__name__} {given} -> {made}{lines}>"

    def _predict_by_name(self, x: ArrayLike) -> NDArray[np.float32]:
        program = self._network.structure.source
        assert isinstance(program, Program)
        ports = [port for port in program.real_inputs if port.name not in self._carry.values()]
        names = [port.name for port in ports]
        if len(names) != 1:
            raise InputError(f"The model has the inputs {names}. Give them by name, to run().")
        shape, main = ports[0].shape or (), program.main_output
        if main in self._carry:
            raise InputError(f"The output {main!r} is carried. Call run(), which gives the others.")
        # A file that fixes its batch at one, and has no form for many rows, takes them in turn.
        is_single = shape[:1] == (1,) and np.ndim(x) == len(shape) and len(np.asarray(x)) > 1
        batches = np.asarray(x)[:, None] if is_single else [x]
        found = [as_prediction(self.run({names[0]: rows})[main]) for rows in batches]
        return np.concatenate([np.atleast_1d(one) for one in found]) if is_single else found[0]

    def _start(self, network: Network, device: str) -> None:
        backend = backends.choose(device, seconds_saved=0.0)
        self.device = device
        self.device_, self.device_reason_ = backend.id, backend.reason
        """Where it last trained or predicted, and why."""
        self._network = network
        self._predictor = self._runner = self._latest = None
        self._labels, self._carry = network.imported_labels, {}
        self._precision = "float32"
        self._owner = None


def model_of(network: Network, device: str) -> Model:
    model = Model.__new__(Model)
    model._start(network, device)
    return model


def model_in(file: ModelFile, name: str, device: str) -> Model:
    model = model_of(storage.from_file(file, name), device)
    with reading(name):
        model.labels = file.model.get("labels", ())
    return model


class Sequential(Model):
    """Layers, one after another. A first layer with `in_features` implies `input_shape`."""

    def __init__(
        self,
        *layers: Layer,
        input_shape: int | Sequence[int] | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "float32",
    ) -> None:
        odd = [layer for layer in layers if not isinstance(layer, Layer)]
        if odd or not layers:
            raise InputError(
                f"Sequential was given {repr(odd[0])[:80] if odd else 'nothing'}. Give each layer "
                "as an argument: nn.Sequential(nn.Linear(4, 8), nn.ReLU())."
            )
        if input_shape is None:
            input_shape = getattr(layers[0], "in_features", None)
        if input_shape is None:
            raise InputError(
                f"{layers[0]!r} takes rows of many shapes. Give one, as in input_shape=(1, 28, 28)."
            )

        def forward(x: Value) -> Value:
            return functools.reduce(lambda value, layer: layer(value), layers, x)

        super().__init__(forward, input_shape, seed=seed, device=device, precision=precision)


def mlp(
    sizes: Sequence[int],
    activation: str = "relu",
    seed: int = 0,
    device: str = "auto",
    precision: str = "float32",
) -> Model:
    """Linear layers of these widths, the input's first. No activation follows the last."""
    widths, kind = as_shape("sizes", sizes), chosen("activation", activation, ACTIVATIONS)
    if len(widths) < 2:
        raise InputError(f"sizes is {sizes!r}; give at least the input's and the output's widths.")
    layers = [layer for pair in itertools.pairwise(widths) for layer in (Linear(*pair), kind())]
    return Sequential(*layers[:-1], seed=seed, device=device, precision=precision)
