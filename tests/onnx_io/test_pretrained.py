"""Published models give what ONNX Runtime does. All but MiniLM on numpy need --full."""

import numpy as np
import onnxruntime
import pytest
from pretrained import PIPER, SMOLLM2, exported_with_cache, fetched

import kpcore
from benchmarks.downloads import DISTILGPT2, MINILM, sentences

PROMPT = [464, 3139, 286, 4881, 318]


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["model", "model_quantized"])
@pytest.mark.slow(when=lambda name, device: (name, device) != ("model_quantized", "cpu"))
def test_minilm_at_every_length(name, device, full):
    path = fetched(MINILM, f"onnx/{name}.onnx")
    model = kpcore.onnx.load(path, device, max_lengths={"sequence_length": 128})
    runtime = onnxruntime.InferenceSession(path)
    lengths = range(1, 129) if full and device == "cpu" else (1, 2, 16, 17, 45, 128)
    for rows, length in [*((1, length) for length in lengths), (2, 9)]:
        inputs = sentences(rows, length)
        (found,), (expected,) = model.run(inputs).values(), runtime.run(None, inputs)
        if "quantized" in name:
            # It rounds its activations, so a last digit can move one by a whole step, and that
            # spreads. ONNX Runtime's own result is at about 0.985 from the float32 model's.
            assert cosines(found, expected).mean() > (0.98 if length > 2 else 0.9999)
        else:
            assert cosines(found, expected).min() > 0.999999
        assert model.device_.startswith(device)


def greedy(run, count):
    ids, new = list(PROMPT), PROMPT
    for _ in range(count):
        inputs = {
            "input_ids": np.int64([new]),
            "attention_mask": np.ones((1, len(ids)), np.int64),
            "position_ids": np.arange(len(ids) - len(new), len(ids))[None],
        }
        new = [int(run(inputs)[0, -1].argmax())]
        ids += new
    return ids


@pytest.mark.timeout(1200)
@pytest.mark.slow
@pytest.mark.parametrize("repository", [DISTILGPT2, SMOLLM2])
def test_a_language_model_gives_the_same_greedy_tokens(repository, device):
    path = exported_with_cache(repository)
    bounds = {"sequence_length": 16, "past_sequence_length": 48, "total_sequence_length": 48}
    model = kpcore.onnx.load(path, device, max_lengths=bounds)
    runtime = onnxruntime.InferenceSession(path)
    model.carry = {p.name: p.name.replace("present", "past_key_values") for p in model.outputs[1:]}
    _, heads, _, width = model.inputs[-1].shape
    cache = dict.fromkeys(model.carry.values(), np.zeros((1, heads, 0, width), np.float32))

    def by_runtime(inputs):
        logits, *present = runtime.run(None, inputs | cache)
        cache.update(zip(cache, present, strict=True))
        return logits

    assert greedy(lambda inputs: model.run(inputs)["logits"], 32) == greedy(by_runtime, 32)
    assert model.device_.startswith(device)


@pytest.mark.timeout(1200)
@pytest.mark.slow
def test_a_piper_voice(device):
    path = fetched(*PIPER)
    model, runtime = kpcore.onnx.load(path, device), onnxruntime.InferenceSession(path)
    for length in (9, 14):
        ids = np.random.default_rng(length).integers(10, 60, (1, length))
        # The first scale and the last are those of its noise.
        inputs = {
            "input": ids,
            "input_lengths": np.int64([length]),
            "scales": np.float32([0, 1, 0]),
        }
        (expected,) = runtime.run(None, inputs)
        np.testing.assert_allclose(model.run(inputs)["output"], expected, atol=1e-4)
    vocoder = {place for name, place in model.placement_.items() if name.startswith("dec.")}
    assert vocoder == {model.device_}
    assert model.device_.startswith(device)
    noisy = inputs | {"scales": np.float32([0.667, 1, 0])}
    assert not np.array_equal(model.run(noisy)["output"], model.run(noisy)["output"])
