"""PyTorch on the workloads P1 to P4, in a CUDA graph that includes the transfers."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.network_peers import captured
from benchmarks.pretrained_workloads import Workload
from benchmarks.timing import Floats


def peers(workload: Workload, compiled: bool) -> Iterator[tuple[str, Callable[[], Floats]]]:
    """Each gives the first output. TF32 is on in convolutions, as it is when installed."""
    if not torch.cuda.is_available():
        return
    torch.backends.cudnn.benchmark = True
    takes_pictures = any(array.ndim == 4 for array in workload.inputs.values())
    layouts = [torch.contiguous_format, torch.channels_last][: 1 + takes_pictures]
    for dtype, layout in itertools.product((torch.float32, torch.float16), layouts):
        name = str(dtype).removeprefix("torch.") + ", channels last" * (layout != layouts[0])
        yield f"PyTorch CUDA graph, {name}", _graph(workload, dtype, layout, lambda work: work)
    if compiled:
        torch.compiler.reset()
        yield f"torch.compile + graph, {name}", _graph(workload, dtype, layout, torch.compile)


def _graph(
    workload: Workload, dtype: Any, layout: Any, wrap: Callable[[Any], Any]
) -> Callable[[], Floats]:
    network = copy.deepcopy(workload.network).to("cuda", dtype, memory_format=layout)
    sent = [torch.from_numpy(array).pin_memory() for array in workload.inputs.values()]
    given = [tensor.cuda() for tensor in sent]
    # The cache has one more place, which each call writes the new token's keys and values to.
    grown = (np.pad(own, [(0, 0), (0, 0), (0, 1), (0, 0)]) for own in workload.cache.values())
    cache = [torch.from_numpy(array).to("cuda", dtype) for array in grown]

    @wrap
    def forward(*inputs: Any) -> Any:
        cast = (x.to(dtype, memory_format=layout) if x.is_floating_point() else x for x in inputs)
        y = network.in_place(*cast, *cache) if cache else network(*cast)
        return y.float().contiguous()

    fetched = torch.empty(workload.expected.shape).pin_memory()

    def work() -> None:
        for source, target in zip(sent, given, strict=True):
            target.copy_(source, non_blocking=True)
        with torch.no_grad():
            fetched.copy_(forward(*given), non_blocking=True)

    replay, windows, answer = captured(work, work), [x.numpy() for x in sent], fetched.numpy()

    def call() -> Floats:
        for window, array in zip(windows, workload.inputs.values(), strict=True):
            window[...] = array
        replay()
        torch.cuda.synchronize()
        return np.array(answer)

    call.keeps = work  # type: ignore[attr-defined]  # A CUDA graph does not keep its tensors alive.
    return call
