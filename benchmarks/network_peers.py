"""A step of Adam on a network, written as fast as each peer allows.

The peers train on one batch that stays where it is, and never look at the loss. kpcore also
shuffles and gathers the batch, records the loss and checks it at every step.
"""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import Contender, Floats
from kpcore.graph.value import Shape

RATE, BETAS, EPSILON = 1e-3, (0.9, 0.999), 1e-8


class Convolution(NamedTuple):
    """A square filter and ReLU, and perhaps the maximum of each 2 x 2 pixels."""

    channels: int
    size: int
    stride: int = 1
    padding: int = 0
    pools: bool = False

    def output_shape(self, image: Shape) -> Shape:
        return self.channels, *(side // (1 + self.pools) for side in self._sides(image))

    def work(self, image: Shape) -> int:
        return image[0] * self.size**2 * self.channels * math.prod(self._sides(image))

    def _sides(self, image: Shape) -> list[int]:
        return [(side + 2 * self.padding - self.size) // self.stride + 1 for side in image[1:]]


@dataclass(frozen=True)
class Problem:
    """Rows of steps and features go through a GRU first, which has the first four weights."""

    weights: Sequence[Floats]
    """Each layer's weight and then its bias."""
    x: Floats
    y: NDArray[Any]
    """Whole numbers are labels for cross-entropy. Otherwise the loss is the mean square."""
    steps: int
    """In each timed call."""
    activation: str
    """Between the dense layers."""
    convolutions: Sequence[Convolution]
    precision: str = "float32"
    """Or "bfloat16", which needs no scaling of the loss, or "default" for a peer as installed:
    PyTorch then uses TF32 in convolutions, and JAX in all products."""


def peers(problem: Problem, compiled: bool) -> Iterator[tuple[str, Callable[[], Contender]]]:
    """`compiled` adds torch.compile and JAX, which take minutes to start."""
    import torch

    steps = partial(torch_steps, problem)
    if problem.precision != "default" or problem.convolutions:
        yield "PyTorch eager", partial(steps, graph=False, compiled=False)
        layouts = {"": False, ", channels last": True} if problem.convolutions else {"": False}
        for layout, is_last in layouts.items() if torch.cuda.is_available() else ():
            graphed = partial(steps, graph=True, channels_last=is_last)
            yield f"PyTorch CUDA graph{layout}", partial(graphed, compiled=False)
            if compiled:
                yield f"torch.compile + graph{layout}", partial(graphed, compiled=True)
    if compiled and importlib.util.find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        yield "JAX scan", partial(_jax, problem)


def flattened(weights: Sequence[Any]) -> Floats:
    return np.concatenate([np.asarray(weight).ravel() for weight in weights])


def torch_forward(
    weights: Sequence[Any],
    x: Any,
    activation: str = "tanh",
    convolutions: Sequence[Convolution] = (),
) -> Any:
    import torch
    from torch.nn import functional

    for index in range(0, len(weights), 2):
        weight, bias = weights[index : index + 2]
        if weight.ndim == 4:
            layer = convolutions[index // 2]
            x = functional.conv2d(x, weight, bias, layer.stride, layer.padding).relu()
            x = functional.max_pool2d(x, 2) if layer.pools else x
        else:
            x = torch.addmm(bias, x.flatten(1), weight)
            x = getattr(functional, activation)(x) if index + 2 < len(weights) else x
    return x


def _compiled_gru(weights: Sequence[Any]) -> Callable[[Any], Any]:
    """torch.compile does not trace torch.nn.GRU, so it gets the cell. With all the steps written
    out, PyTorch 2.11 gives NaN on a GPU."""
    import torch

    first, first_bias, recurrent, bias = weights
    torch.compiler.reset()
    cell = torch.compile(partial(_gru_cell, sigmoid=torch.sigmoid, tanh=torch.tanh), dynamic=False)

    def last_state(x: Any) -> Any:
        state = x.new_zeros(x.shape[1], len(recurrent))
        for given in torch.nn.functional.linear(x, first.t(), first_bias).unbind():
            state = cell(given, torch.addmm(bias, state, recurrent), state)
        return state

    return last_state


def _gru_cell(given: Any, fed: Any, state: Any, sigmoid: Any, tanh: Any) -> Any:
    r, z, n = (slice(gate * state.shape[1], (gate + 1) * state.shape[1]) for gate in range(3))
    new = tanh(given[:, n] + sigmoid(given[:, r] + fed[:, r]) * fed[:, n])
    return new + sigmoid(given[:, z] + fed[:, z]) * (state - new)


def _library_gru(weights: Sequence[Any]) -> tuple[Any, list[Any]]:
    """torch.nn.GRU, which is cuDNN's on a GPU, and views of its weights in our layout."""
    import torch

    module = torch.nn.GRU(len(weights[0]), len(weights[2])).to(weights[0])
    own = module.weight_ih_l0, module.bias_ih_l0, module.weight_hh_l0, module.bias_hh_l0
    views = [weight.detach().t() for weight in own]
    torch._foreach_copy_(views, weights)
    return module, views


def torch_steps(
    problem: Problem,
    *,
    graph: bool,
    compiled: bool,
    exact: bool = False,
    channels_last: bool = False,
) -> Contender:
    """`exact` computes in float64."""
    import torch
    from torch.nn import functional

    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = problem.precision != "float32"
    torch.backends.cudnn.benchmark = not exact
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def tensor(data: NDArray[Any]) -> Any:
        wider = exact and data.dtype == np.float32
        made = torch.tensor(data.astype(np.float64) if wider else data, device=device)
        is_last = channels_last and data.ndim == 4
        return made.to(memory_format=torch.channels_last) if is_last else made

    x, y, weights = tensor(problem.x), tensor(problem.y), [*map(tensor, problem.weights)]
    trained, gru = weights, None
    if x.ndim == 3:
        x = x.transpose(0, 1).contiguous()  # Steps first, which is fastest.
        if compiled:
            gru, compiled = _compiled_gru(weights[:4]), False
        else:
            module, views = _library_gru(weights[:4])
            trained, weights = [*module.parameters(), *weights[4:]], views + weights[4:]
            gru = lambda x: module(x)[1][0]  # noqa: E731
    is_short = problem.precision == "bfloat16"
    short, layers = x.bfloat16() if is_short else x, (problem.activation, problem.convolutions)
    measure = functional.mse_loss if y.is_floating_point() else functional.cross_entropy

    def loss(weights: Sequence[Any]) -> Any:
        if gru:
            return measure(torch_forward(weights[4:], gru(x)), y)
        if is_short:
            return measure(
                torch_forward([w.bfloat16() for w in weights], short, *layers).float(), y
            )
        return measure(torch_forward(weights, x, *layers), y)

    if compiled:
        state = [*weights, *(torch.zeros_like(w) for w in weights * 2), x.new_zeros(())]

        def whole_step() -> None:
            torch._foreach_copy_(state, _adam(state, torch.func.grad(loss)(weights)))

        torch.compiler.reset()
        step = torch.compile(whole_step, dynamic=False)
    else:
        for weight in trained:
            weight.requires_grad_()
        optimizer = torch.optim.Adam(trained, RATE, BETAS, EPSILON, fused=True, capturable=graph)

        def step() -> None:
            optimizer.zero_grad()
            loss(weights).backward()
            optimizer.step()

    def loop() -> None:
        for _ in range(problem.steps):
            step()

    replay = None
    if graph:
        replay = captured(step, loop)
        # Capturing took a step first, which the check must not see.
        moments = (
            state if compiled else [t for own in optimizer.state.values() for t in own.values()]
        )
        with torch.no_grad():
            torch._foreach_zero_(moments)
            torch._foreach_copy_(weights, [*map(tensor, problem.weights)])

    def run() -> int:
        # Naming `loop` also keeps its tensors alive, which a CUDA graph does not do.
        (replay or loop)()
        if device == "cuda":
            torch.cuda.synchronize()
        return problem.steps

    return Contender(run, lambda: flattened([weight.detach().cpu() for weight in weights]))


def captured(warm_up: Callable[[], object], work: Callable[[], object]) -> Callable[[], None]:
    """`work` as a CUDA graph."""
    import torch

    stream, recorded = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        warm_up()
    torch.cuda.synchronize()
    # By default, a call from one of JAX's threads would spoil the capture.
    with torch.cuda.graph(recorded, stream=stream, capture_error_mode="thread_local"):
        work()
    return recorded.replay  # type: ignore[no-any-return]


def _adam(state: Sequence[Any], slopes: Sequence[Any]) -> list[Any]:
    """The state is the weights, their first and second moments, and the count of steps."""
    size, count = len(slopes), state[-1] + 1
    firsts = [m + (1 - BETAS[0]) * (g - m) for m, g in zip(state[size:], slopes, strict=False)]
    seconds = [
        v + (1 - BETAS[1]) * (g * g - v) for v, g in zip(state[2 * size :], slopes, strict=False)
    ]
    weights = [
        w - RATE * m / (1 - BETAS[0] ** count) / ((v / (1 - BETAS[1] ** count)) ** 0.5 + EPSILON)
        for w, m, v in zip(state, firsts, seconds, strict=False)
    ]
    return [*weights, *firsts, *seconds, count]


def _jax(problem: Problem) -> Contender:
    import jax

    products = "highest" if problem.precision == "float32" else "default"
    jax.config.update("jax_default_matmul_precision", products)
    x, y, weights = jax.device_put((problem.x, problem.y, list(problem.weights)))
    x = x.astype("bfloat16" if problem.precision == "bfloat16" else "float32")
    state = [*weights, *map(jax.numpy.zeros_like, weights * 2), jax.numpy.zeros(())]

    def gru(weights: Sequence[Any], x: Any) -> Any:
        first, first_bias, recurrent, bias = weights

        def step(now: Any, given: Any) -> Any:
            return _gru_cell(given, now @ recurrent + bias, now, jax.nn.sigmoid, jax.nn.tanh), None

        start = jax.numpy.zeros((len(x), len(recurrent)))
        return jax.lax.scan(step, start, x.swapaxes(0, 1) @ first + first_bias, unroll=True)[0]

    def loss(weights: Sequence[Any], x: Any, y: Any) -> Any:
        if x.ndim == 3:
            x, weights = gru(weights[:4], x), weights[4:]
        for index in range(0, len(weights), 2):
            weight, bias = (own.astype(x.dtype) for own in weights[index : index + 2])
            if weight.ndim == 4:
                layer, window = problem.convolutions[index // 2], (1, 1, 2, 2)
                strides, padding = [layer.stride] * 2, [(layer.padding, layer.padding)] * 2
                x = jax.lax.conv_general_dilated(x, weight, strides, padding)
                x = jax.nn.relu(x + bias[:, None, None])
                if layer.pools:
                    x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID")
            else:
                x = x.reshape(len(x), -1) @ weight + bias
                x = getattr(jax.nn, problem.activation)(x) if index + 2 < len(weights) else x
        if y.ndim == 1:
            return -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, x.shape[1])).sum(1).mean()
        return ((x - y) ** 2).mean()

    def loop(x: Any, y: Any, start: Any) -> Any:
        def body(now: Any, _: None) -> Any:
            return _adam(now, jax.grad(loss)(now[: len(weights)], x, y)), None

        return jax.lax.scan(body, start, length=problem.steps)[0]

    compiled = jax.jit(loop)

    def run() -> int:
        nonlocal state
        state = jax.block_until_ready(compiled(x, y, state))
        return problem.steps

    return Contender(run, lambda: flattened(state[: len(weights)]))
