"""The peers of an inference benchmark, each from a host array to a host array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.network_peers import captured
from benchmarks.timing import Floats

Predict = Callable[[Floats], Floats]


def one_thread_session(content: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def cuda_graph(forward: Callable[[Any], Any], x: Floats, transfers: str) -> Predict:
    """`transfers` is "plain", "none" (the input stays there), or "pinned" (inside the graph).

    "threaded" is like "pinned", but has PyTorch's threads fill the pinned memory.
    """
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    given, pinned = torch.from_numpy(x).cuda(), transfers in ("pinned", "threaded")
    with torch.no_grad():
        result = forward(given)
    sent, fetched = given.cpu().pin_memory(), result.cpu().pin_memory()
    sent_view, fetched_view = sent.numpy(), fetched.numpy()

    def work() -> None:
        if pinned:
            given.copy_(sent, non_blocking=True)
        with torch.no_grad():
            (fetched if pinned else result).copy_(forward(given), non_blocking=True)

    replay = captured(work, work)

    def predict(rows: Floats) -> Floats:
        if transfers == "plain":
            given.copy_(torch.from_numpy(rows))
            replay()
            return np.asarray(result.cpu().numpy())
        if transfers == "threaded":
            sent.copy_(torch.from_numpy(rows))
        elif pinned:
            sent_view[...] = rows
        replay()
        torch.cuda.synchronize()
        return np.array(fetched_view)

    return predict
