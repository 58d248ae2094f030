"""A step of Adam on a network, written as fast as each peer allows.

The peers train on one batch that stays where it is, and never look at the loss. kpcore also
shuffles and gathers the batch, records the loss and checks it at every step.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import Contender, Floats

RATE, BETAS, EPSILON = 1e-3, (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Problem:
    """A weight with four axes makes a convolution, ReLU and pooling. The rest use tanh."""

    weights: Sequence[Floats]
    """Each layer's weight and then its bias."""
    x: Floats
    y: NDArray[Any]
    """Whole numbers are labels for cross-entropy. Otherwise the loss is the mean square."""
    steps: int
    """In each timed call."""
    mixed: bool = False
    """Whether layers compute in bfloat16, which spares the peers a scaling of the loss."""


def peers() -> Iterator[tuple[str, Callable[[Problem], Contender]]]:
    import torch

    yield "PyTorch eager", partial(torch_steps, graph=False, compiled=False)
    if torch.cuda.is_available():
        yield "PyTorch CUDA graph", partial(torch_steps, graph=True, compiled=False)
        yield "torch.compile + graph", partial(torch_steps, graph=True, compiled=True)
    if importlib.util.find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        yield "JAX scan", _jax


def flattened(weights: Sequence[Any]) -> Floats:
    return np.concatenate([np.asarray(weight).ravel() for weight in weights])


def torch_forward(weights: Sequence[Any], x: Any) -> Any:
    import torch
    from torch.nn import functional

    for index in range(0, len(weights), 2):
        weight, bias = weights[index : index + 2]
        if weight.ndim == 4:
            x = functional.max_pool2d(functional.conv2d(x, weight, bias, padding=1).relu(), 2)
        else:
            x = torch.addmm(bias, x.flatten(1), weight)
            x = x.tanh() if index + 2 < len(weights) else x
    return x


def torch_steps(problem: Problem, *, graph: bool, compiled: bool, exact: bool = False) -> Contender:
    """`exact` computes in float64."""
    import torch
    from torch.nn import functional

    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, not exact
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def tensor(data: NDArray[Any]) -> Any:
        wider = exact and data.dtype == np.float32
        return torch.tensor(data.astype(np.float64) if wider else data, device=device)

    x, y, weights = tensor(problem.x), tensor(problem.y), [*map(tensor, problem.weights)]
    short = x.bfloat16() if problem.mixed else x
    measure = functional.mse_loss if y.is_floating_point() else functional.cross_entropy

    def loss(weights: Sequence[Any]) -> Any:
        if problem.mixed:
            return measure(torch_forward([w.bfloat16() for w in weights], short).float(), y)
        return measure(torch_forward(weights, x), y)

    if compiled:
        state = [*weights, *(torch.zeros_like(w) for w in weights * 2), x.new_zeros(())]

        def whole_step() -> None:
            torch._foreach_copy_(state, _adam(state, torch.func.grad(loss)(weights)))

        torch.compiler.reset()
        step = torch.compile(whole_step, dynamic=False)
    else:
        for weight in weights:
            weight.requires_grad_()
        optimizer = torch.optim.Adam(weights, RATE, BETAS, EPSILON, fused=True, capturable=graph)

        def step() -> None:
            optimizer.zero_grad()
            loss(weights).backward()
            optimizer.step()

    def loop() -> None:
        for _ in range(problem.steps):
            step()

    replay = loop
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
        replay()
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
    with torch.cuda.graph(recorded, stream=stream):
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

    jax.config.update("jax_default_matmul_precision", "default" if problem.mixed else "highest")
    x, y, weights = jax.device_put((problem.x, problem.y, list(problem.weights)))
    x = x.astype("bfloat16" if problem.mixed else "float32")
    state = [*weights, *map(jax.numpy.zeros_like, weights * 2), jax.numpy.zeros(())]

    def loss(weights: Sequence[Any], x: Any, y: Any) -> Any:
        for index in range(0, len(weights), 2):
            weight, bias = (own.astype(x.dtype) for own in weights[index : index + 2])
            if weight.ndim == 4:
                x = jax.nn.relu(jax.lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None])
                window = (1, 1, 2, 2)
                x = jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID")
            else:
                x = x.reshape(len(x), -1) @ weight + bias
                x = jax.numpy.tanh(x) if index + 2 < len(weights) else x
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
