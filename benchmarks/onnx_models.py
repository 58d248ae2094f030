"""Imported models, from a host array to a host array: a policy for a crowd, and ResNet-18."""

from __future__ import annotations

import argparse
import io
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

import kpcore
from benchmarks import timing
from benchmarks.inference_peers import Predict, cuda_graph, one_thread_session
from benchmarks.timing import Floats
from benchmarks.torch_models import IMAGE, fold_norms, resnet18, resnet18_onnx

LANDER = Path(__file__).resolve().parents[2] / "shared" / "onnx" / "lander.onnx"
AGENTS = 1024


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="bench onnx_models", description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--lander", type=Path, default=LANDER, help="godot_rl_agents' lander.onnx")
    parser.add_argument("--only", choices=["lander", "resnet"])
    options = parser.parse_args(arguments)
    if options.only != "resnet" and options.lander.is_file():
        column = _lander(options.lander.read_bytes(), options.device)
        timing.print_table("µs a call", {f"lander.onnx, batch {AGENTS:,}": column})
    elif options.only != "resnet":
        print(f"\nThere is no {options.lander}, so that model is left out. Name it with --lander.")
    if options.only != "lander":
        timing.print_table("µs a call", {"ResNet-18, batch 1": _resnet(options.device)})


def _lander(content: bytes, device: str) -> dict[str, str]:
    x = np.random.default_rng(0).standard_normal((AGENTS, 162), np.float32)
    state, session = np.zeros(AGENTS, np.float32), one_thread_session(content)
    exact = onnx.load_from_string(content)
    for tensor in exact.graph.initializer:
        wide = onnx.numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(onnx.numpy_helper.from_array(wide, tensor.name))
    given = {"obs": x.astype(np.float64), "state_ins": state}
    expected = np.asarray(next(iter(ReferenceEvaluator(exact).run(["output"], given))))

    def runtime(rows: Floats) -> Floats:
        return np.asarray(session.run(None, {"obs": rows, "state_ins": state})[0])

    theirs = {"ONNX Runtime, one thread": _seconds("ONNX Runtime", runtime, x, expected)}
    return _column(content, {"obs": x, "state_ins": state}, expected, device, theirs, 3.0)[0]


def _resnet(device: str) -> dict[str, str]:
    x = np.random.default_rng(0).standard_normal(IMAGE, np.float32)
    with torch.no_grad():
        expected = resnet18().double()(torch.from_numpy(x).double()).numpy()
    times: dict[str, list[float]] = {}
    # cuDNN may prefer either layout, and the peer gets its normalisations folded too.
    for layout in [torch.contiguous_format, torch.channels_last] * torch.cuda.is_available():
        network = fold_norms(resnet18()).cuda().to(memory_format=layout)
        for transfers in ("plain", "pinned", "none"):
            predict = cuda_graph(network, x, transfers)
            times.setdefault(transfers, []).append(_seconds("PyTorch", predict, x, expected))
    theirs = {"PyTorch CUDA graph": min(times["plain"] + times["pinned"])} if times else {}
    column, ours = _column(resnet18_onnx(), {"x": x}, expected, device, theirs, 0.667)
    if times:
        bare = min(times["none"])
        column["The graph with no transfers"] = f"{1e6 * bare:.1f} ({bare / ours:.2f}x)"
    return column


def _column(
    content: bytes,
    inputs: Mapping[str, Floats],
    expected: NDArray[np.float64],
    device: str,
    theirs: Mapping[str, float],
    target: float,
) -> tuple[dict[str, str], float]:
    began = time.perf_counter()
    model = kpcore.onnx.load(io.BytesIO(content), device)
    opened = time.perf_counter()
    model.run(inputs)
    answered, name, x = time.perf_counter(), model.outputs[0].name, next(iter(inputs.values()))
    ours = _seconds("kpcore", lambda _: model.run(inputs)[name], x, expected)
    return timing.compared(ours, theirs, target) | {
        "kpcore ran on": model.device_reason_.partition(", because")[0],
        "kpcore's load": f"{1e3 * (opened - began):,.1f} ms",
        "kpcore's first call": f"{1e3 * (answered - opened):,.1f} ms",
    }, ours


def _seconds(name: str, predict: Predict, x: Floats, expected: NDArray[np.float64]) -> float:
    timing.check(name, predict(x), expected)
    return timing.call_seconds(lambda: predict(x))
