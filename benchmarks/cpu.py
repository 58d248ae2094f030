"""U1 to U4: imported models on numpy beside ONNX Runtime, with one thread each."""

from __future__ import annotations

import argparse
import io
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import kpcore
from benchmarks import downloads, pretrained_models, timing
from benchmarks.inference_peers import one_thread_session
from benchmarks.timing import Floats
from benchmarks.torch_models import fold_norms, to_onnx
from kpcore.graph.value import Array

CACHED_TOKENS, NEW_TOKENS = 128, 8
MOST_MEGABYTES = 250
Cells = Iterator[tuple[str, str]]
Sample = Callable[[], tuple[float, Floats]]
"""Gives the CPU seconds of a call, and its result."""


def main(arguments: Sequence[str]) -> None:
    rows = {"U1": _vision, "U2": _encoder, "U3": _token, "U4": _memory}
    parser = argparse.ArgumentParser(prog="bench cpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=rows, default=list(rows))
    options = parser.parse_args(arguments)
    with threadpool_limits(1):
        for name in options.only:
            timing.print_table("One thread, in CPU time", {name: dict(rows[name]())})


def _vision() -> Cells:
    for name, build, side in (
        ("MobileNetV2", pretrained_models.mobilenet_v2, 224),
        ("MobileNetV2", pretrained_models.mobilenet_v2, 96),
        ("MobileNetV3-small", pretrained_models.mobilenet_v3_small, 224),
    ):
        torch.manual_seed(0)
        x = torch.rand(1, 3, side, side)
        content = to_onnx(fold_norms(build().eval()), [x], input_names=["x"], opset_version=17)
        yield f"{name}, {side} pixels", _on_inputs(content, {"x": x.numpy()}, 4, 1e-4)


def _encoder() -> Cells:
    content = Path(_quantised_minilm()).read_bytes()
    for length in (8, 32, 128):
        # It rounds its activations, so a last digit can move one by a whole step.
        yield f"{length} tokens", _on_inputs(content, downloads.sentences(1, length), 5, 0.2)


def _token() -> Cells:
    path = downloads.exported_with_cache(downloads.DISTILGPT2)
    session = one_thread_session(path.read_bytes())
    past = [port.name for port in session.get_inputs()[3:]]
    empty = dict.fromkeys(past, np.zeros((1, 12, 0, 64), np.float32))
    cache = dict(zip(past, session.run(None, _tokens(0, CACHED_TOKENS) | empty)[1:], strict=True))
    latest = dict(cache)

    def by_runtime(inputs: dict[str, Array]) -> Floats:
        logits, *present = session.run(None, latest | inputs)
        latest.update(zip(past, present, strict=True))
        return np.asarray(logits)

    def with_weights(weights: str, tolerance: float) -> str:
        model = kpcore.onnx.load(path, "cpu", weights=weights)
        model.carry = dict(zip((port.name for port in model.outputs[1:]), past, strict=True))
        ours = _generating(lambda inputs: model.run(inputs)["logits"], cache)
        return _compared(ours, _generating(by_runtime, cache), 1.5, tolerance)

    for weights, tolerance in {"float32": 1e-4, "float16": 2e-3, "int8": 0.1}.items():
        yield f"{weights} weights, against float32", with_weights(weights, tolerance)


def _memory() -> Cells:
    with tempfile.TemporaryDirectory() as folder:
        original, saved = _quantised_minilm(), f"{folder}/minilm.kpmodel"
        kpcore.onnx.load(original, "cpu").save(saved)
        for path in (original, saved):
            command = [sys.executable, "-m", "benchmarks.cpu_memory", path]
            megabytes = int(subprocess.check_output(command)) / 1e6
            verdict = timing.met(megabytes <= MOST_MEGABYTES)
            yield Path(path).suffix, f"{megabytes:.0f} MB (at most {MOST_MEGABYTES}: {verdict})"


def _quantised_minilm() -> str:
    return downloads.fetched(downloads.MINILM, "onnx/model_quantized.onnx")


def _tokens(first: int, count: int) -> dict[str, Array]:
    places = np.arange(first, first + count)[None]
    mask = np.ones((1, first + count), np.int64)
    return {"input_ids": 300 + 7 * places, "attention_mask": mask, "position_ids": places}


def _generating(run: Callable[[dict[str, Array]], Floats], cache: dict[str, Array]) -> Sample:
    def sample() -> tuple[float, Floats]:
        run(_tokens(CACHED_TOKENS, 1) | cache)
        began = time.thread_time()
        found = [run(_tokens(CACHED_TOKENS + 1 + index, 1)) for index in range(NEW_TOKENS)]
        return (time.thread_time() - began) / NEW_TOKENS, found[-1]

    return sample


def _on_inputs(content: bytes, inputs: Mapping[str, Array], target: float, tolerance: float) -> str:
    model, session = kpcore.onnx.load(io.BytesIO(content), "cpu"), one_thread_session(content)
    ours = _repeating(lambda: model.run(inputs)[model.outputs[0].name])
    return _compared(ours, _repeating(lambda: session.run(None, inputs)[0]), target, tolerance)


def _repeating(call: Callable[[], Floats]) -> Sample:
    def sample() -> tuple[float, Floats]:
        found, began = call(), time.thread_time()
        calls = timing.keep_busy(call, 0.1)
        return (time.thread_time() - began) / calls, found

    return sample


def _compared(ours: Sample, theirs: Sample, target: float, tolerance: float) -> str:
    """The two take turns, so that a busy machine slows both alike."""
    timing.check("kpcore", ours()[1], theirs()[1].astype(np.float64), tolerance)
    pairs = [(ours()[0], theirs()[0]) for _ in range(timing.SAMPLES)]
    own, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    return f"{1e3 * own:.2f} ms to {1e3 * other:.2f}: {timing.verdict(own / other, target)}"
