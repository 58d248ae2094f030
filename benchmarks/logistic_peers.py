"""Full-batch descent on a logistic regression, written as fast as each peer allows.

The gradient is written out by hand and no loss is computed, which favours the peers: kpcore also
records the loss and checks it at every step. Products are tried both as `@` and as a multiply and
a sum, because compilers fuse the second and either can win.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import Contender, Floats

RATE = 0.1
Factory = Callable[[Floats, Floats, int], Contender]


def peers() -> Iterator[tuple[str, Factory]]:
    """Each installed peer. A name comes once for each way to write it, and the best one counts."""
    if importlib.util.find_spec("torch"):
        import torch

        yield "PyTorch eager", partial(_torch, graph=False, compiled=False, fusable=False)
        if torch.cuda.is_available():
            yield "PyTorch CUDA graph", partial(_torch, graph=True, compiled=False, fusable=False)
            for fusable in (False, True):
                factory = partial(_torch, graph=True, compiled=True, fusable=fusable)
                yield "torch.compile + graph", factory
    if importlib.util.find_spec("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        for fusable in (False, True):
            yield "JAX scan", partial(_jax, fusable=fusable)


def copy_rate() -> float | None:
    """Bytes read plus bytes written each second by a large copy on the GPU, through PyTorch."""
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    source = torch.randn(1 << 28, device="cuda")
    target, seconds = torch.empty_like(source), []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1000)
    return float(2 * source.nbytes / np.median(seconds))


def _step(x: Any, y: Any, w: Any, b: Any, sigmoid: Callable[[Any], Any], fusable: bool) -> Any:
    error = sigmoid(((x * w).sum(1) if fusable else x @ w) + b) - y
    gradient = (x * error[:, None]).sum(0) if fusable else error @ x
    return w - RATE / len(x) * gradient, b - RATE * error.mean()


def _torch(
    rows: Floats, labels: Floats, steps: int, *, graph: bool, compiled: bool, fusable: bool
) -> Contender:
    import torch

    torch.set_float32_matmul_precision("highest")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.from_numpy(rows).to(device), torch.from_numpy(labels).to(device)
    w, b = torch.zeros(rows.shape[1], device=device), torch.zeros((), device=device)
    step = partial(_step, sigmoid=torch.sigmoid, fusable=fusable)
    if compiled:
        torch.compiler.reset()
        step = torch.compile(step, dynamic=False)

    def loop() -> None:
        state = w, b
        for _ in range(steps):
            state = step(x, y, *state)
        w.copy_(state[0])
        b.copy_(state[1])

    replay = loop
    if graph:
        step(x, y, w, b)
        recorded = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recorded):
            loop()
        replay = recorded.replay

    def run() -> int:
        replay()
        if device == "cuda":
            torch.cuda.synchronize()
        return steps

    return Contender(run, lambda: np.append(w.cpu().numpy(), b.cpu().numpy()))


def _jax(rows: Floats, labels: Floats, steps: int, *, fusable: bool) -> Contender:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    x, y = jax.device_put(rows), jax.device_put(labels)
    state = jax.numpy.zeros(rows.shape[1]), jax.numpy.zeros(())

    def loop(x: Any, y: Any, start: Any) -> Any:
        def body(now: Any, _: None) -> Any:
            return _step(x, y, now[0], now[1], jax.nn.sigmoid, fusable), None

        return jax.lax.scan(body, start, length=steps)[0]

    compiled = jax.jit(loop)

    def run() -> int:
        nonlocal state
        state = jax.block_until_ready(compiled(x, y, state))
        return steps

    return Contender(run, lambda: np.append(*state))
