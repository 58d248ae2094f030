"""I1 to I3: a narrow network's time from a host array to a host array, beside each peer's."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks import timing
from benchmarks.inference_peers import Predict, cuda_graph, one_thread_session
from benchmarks.network_peers import torch_forward
from benchmarks.network_workloads import NARROW
from benchmarks.timing import Floats
from kpcore import nn

WORKLOADS = {"I1": (1, 0.7), "I2": (1024, 1.0), "I3": (16384, 1.2)}
CALLS = 50


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench inference", description=__doc__)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args(arguments).device
    columns = {name: _measure(*workload, device) for name, workload in WORKLOADS.items()}
    timing.print_table("µs a call", columns)


def _measure(batch: int, target: float, device: str) -> dict[str, str]:
    model = nn.mlp(NARROW, "tanh", device=device)
    weights = [*model.get_weights().values()]
    x = np.random.default_rng(0).standard_normal((batch, NARROW[0]), np.float32)
    exact = [torch.from_numpy(array).double() for array in (x, *weights)]
    expected = torch_forward(exact[1:], exact[0]).numpy()

    def seconds(name: str, predict: Predict) -> float:
        def run() -> int:
            for _ in range(CALLS):
                predict(x)
            return CALLS

        timing.check(name, predict(x), expected)
        return timing.step_seconds(run)

    began = time.perf_counter()
    model.predict(x)
    first_call = time.perf_counter() - began
    ours = seconds("kpcore", model.predict)
    theirs: dict[str, float] = {}
    for name, predict in _peers(weights, x):
        theirs[name] = min(seconds(name, predict), theirs.get(name, np.inf))
    return timing.compared(ours, theirs, target) | {
        "kpcore ran on": model.device_reason_.partition(", because")[0],
        "kpcore's first call": f"{1e3 * first_call:,.1f} ms",
    }


def _peers(weights: Sequence[Floats], x: Floats) -> Iterator[tuple[str, Predict]]:
    session = one_thread_session(as_onnx(weights))
    yield "ONNX Runtime, one thread", lambda rows: session.run(None, {"x": rows})[0]
    if torch.cuda.is_available():
        forward = partial(torch_forward, [torch.from_numpy(weight).cuda() for weight in weights])
        for transfers in ("plain", "pinned"):
            yield "PyTorch CUDA graph", cuda_graph(forward, x, transfers)
        yield "The same, copying on every core", cuda_graph(forward, x, "threaded")


def as_onnx(weights: Sequence[Floats]) -> bytes:
    nodes, name = [], "x"
    for index in range(0, len(weights), 2):
        if index:
            nodes.append(helper.make_node("Tanh", [name], [name := f"h{index}"]))
        nodes.append(
            helper.make_node("Gemm", [name, f"w{index}", f"w{index + 1}"], [name := f"z{index}"])
        )
    ports = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", width])]
        for n, width in (("x", len(weights[0])), (name, len(weights[-1])))
    ]
    tensors = [numpy_helper.from_array(data, f"w{index}") for index, data in enumerate(weights)]
    graph = helper.make_graph(nodes, "narrow", ports[0], ports[1], tensors)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
