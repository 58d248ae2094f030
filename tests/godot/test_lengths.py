"""Models with free lengths and state give the same answers on every executor."""

import json

import numpy as np
import onnxruntime
import pytest
from godot import harness
from godot.renderer import SMALL_WINDOW, without_python
from onnx_kit import by_runtime, loaded, model_of, normal
from pretrained import fetched
from sequence_models import CACHE, COUNTER, attention, recurrent_policy

import kpcore
from benchmarks.downloads import MINILM, sentences
from kpcore.bake import bake, bake_project
from kpcore.bake.project import FOLDER, name_of
from kpcore.bake.source import architecture
from kpcore.modelfile import read_model_file

BOUNDS = {"rows": 2, "past": 32, "new": 16, "total": 32}
MEMORY = {"memory_out": "memory_in"}
SQUEEZED = "(float[n, 1] x) => (float[m] y) { flat = Squeeze(x) y = Softplus(flat) }"
MODELS = {
    "attention": (attention(), BOUNDS, CACHE),
    "policy": (recurrent_policy(), {"n": 16}, MEMORY),
    "counter": (model_of(COUNTER), {"n": 4}, {"after": "before"}),
    "squeezed": (model_of(SQUEEZED), {"n": 4}, {}),
}


def call(name, inputs, carried=None, **more):
    """It updates `carried`, which holds the state by its inputs' names."""
    proto, _, carry = MODELS[name]
    outputs = by_runtime(proto, inputs | (carried or {}))
    for output, own in carry.items() if carried else ():
        carried[own] = outputs.pop(output)
    given = {key: {"values": x.ravel().tolist(), "shape": x.shape} for key, x in inputs.items()}
    return {"inputs": given, "outputs": {k: y.ravel().tolist() for k, y in outputs.items()}} | more


def tokens(past, new, rows=1):
    ids = np.random.default_rng([past, new]).integers(0, 20, (rows, new))
    return {"ids": ids, "mask": np.ones((rows, past + new), np.float32)}


def refused(error, **inputs):
    return {"inputs": {name: np.asarray(x).tolist() for name, x in inputs.items()}, "error": error}


def scripts():
    passed = [
        call("attention", tokens(past, new, rows) | {"past_keys": normal(rows, past, 8)})
        for past, new, rows in [(3, 2, 1), (17, 1, 1), (5, 9, 2)]
    ]
    past = normal(1, 3, 8)
    passed += [
        refused("new.* 17, beyond its bound of 16", **tokens(3, 17), past_keys=past),
        refused("20", ids=[[20]], mask=np.ones((1, 4)), past_keys=past),
        refused(r"shape", ids=[[1]], mask=np.ones((1, 9)), past_keys=past),
    ]
    yield "attention", {}, passed
    calls = []
    for counts in ([5, 1, 1, 9, 1, 1], [2, 1]):
        cache = {"past_keys": np.zeros((1, 0, 8), np.float32)}
        for index, new in enumerate(counts):
            inputs, more = tokens(cache["past_keys"].shape[1], new), {} if index else {"reset": 1}
            calls.append(call("attention", inputs, cache, **more))
        calls.append(refused("20", ids=[[20]], mask=np.ones((1, sum(counts) + 1))))
    yield "attention", CACHE, [*calls, call("attention", tokens(3, 1), cache)]
    memory = {"memory_in": np.zeros((1, 5, 4), np.float32)}
    calls = [call("policy", {"obs": normal(5, 3, seed=seed)}, memory) for seed in range(3)]
    yield "policy", MEMORY, [*calls, refused("reset_state", obs=normal(2, 3))]
    yield "policy", {}, [call("policy", {"obs": normal(7, 3), "memory_in": normal(1, 7, 4)})]
    yield "squeezed", {}, [call("squeezed", {"x": normal(rows, 1)}) for rows in (1, 3)]


def prepare(folder):
    for name, (proto, bounds, _) in MODELS.items():
        loaded(proto, max_lengths=bounds).save(folder / f"{name}.kpmodel")
    listed = [{"model": name, "carry": carry, "calls": calls} for name, carry, calls in scripts()]
    (folder / "calls.json").write_text(json.dumps(listed))


def test_with_python(project):
    prepare(project.folder)
    project.case("lengths", "all", "cpu")


@pytest.mark.usefixtures("xvfb")
def test_on_the_renderer_and_in_plain_gdscript(project):
    prepare(project.folder)
    bake_project(project.folder, project.folder.glob("*.kpmodel"))
    for name, (_, _, carry) in MODELS.items():
        path, text = project.folder / f"{name}.kpmodel", json.dumps(carry, separators=(",", ":"))
        request = {"kind": "carry", "model": architecture(read_model_file(path)), "carry": text}
        (project.folder / FOLDER / name_of(request)).write_bytes(bake(request, path.read_bytes()))
    without_python(project).case("lengths", "all", "auto")
    project.case("lengths", "all", "renderer", engine=SMALL_WINDOW, window=True)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("xvfb")
@pytest.mark.parametrize("name", ["model", "model_quantized"])
@pytest.mark.slow
def test_minilm_on_the_renderer(project, name, monkeypatch):
    monkeypatch.setattr(harness, "TIME_LIMIT", 600)
    path, calls = fetched(MINILM, f"onnx/{name}.onnx"), []
    bounds = {"batch_size": 1, "sequence_length": 128}
    kpcore.onnx.load(path, "cpu", max_lengths=bounds).save(project.folder / "minilm.kpmodel")
    bake_project(project.folder, [project.folder / "minilm.kpmodel"])
    for inputs in (sentences(1, length) for length in (1, 16, 17, 45, 128)):
        (y,) = onnxruntime.InferenceSession(path).run(None, inputs)
        calls.append(
            {"inputs": {k: x.tolist() for k, x in inputs.items()}, "y": y.ravel().tolist()}
        )
    (project.folder / "calls.json").write_text(json.dumps(calls))
    least = 0.995 if "quantized" in name else 0.99999
    without_python(project).case("lengths", "minilm", least, engine=SMALL_WINDOW, window=True)
