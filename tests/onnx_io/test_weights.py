"""Large weights keep their format, or get the one that is asked for."""

import io
import tracemalloc
from pydoc_data.topics import topics

import numpy as np
import onnx
import pretrained
import pytest
from onnx_kit import (
    as_bytes,
    assert_matches,
    assert_same,
    by_runtime,
    exported,
    loaded,
    model_of,
    normal,
    quantized_files,
    tied,
)
from support import reopened, saved

import kpcore
from benchmarks.downloads import DISTILGPT2
from kpcore import nn
from kpcore.errors import InputError, ModelFileError
from kpcore.graph.weights import widen
from kpcore.modelfile import read_model_file
from kpcore.onnx.quantizing import quantized
from kpcore.runtime import shared_buffers

IDS = {"ids": np.array([0, 7, 199])}
FILES = quantized_files()


def compressed_in(model):
    file = read_model_file(io.BytesIO(saved(model)))
    return {name: file.tensors[name].dtype.name for name in file.model.get("compressed", ())}


def error_of(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow(when=lambda name, device: device != "cpu" and name != "dynamic")
def test_a_file_keeps_its_weights_and_gives_onnx_runtimes_numbers(name, device):
    proto, inputs = FILES[name]
    model = reopened(loaded(proto), device)
    assert_matches(proto, inputs, device, 2e-3 if name == "float16" else 2e-5, model)
    assert compressed_in(model)
    assert len(saved(model)) < len(as_bytes(proto)) + 3000
    assert_same(by_runtime(exported(model), inputs), by_runtime(proto, inputs))


@pytest.mark.parametrize("name", FILES)
def test_float32_makes_parameters_of_them(name):
    proto, inputs = FILES[name]
    model, expected = loaded(proto, weights="float32"), by_runtime(proto, inputs)
    # Activations are no longer rounded to 8 bits.
    assert_same(model.run(inputs), expected, {"dynamic": 2e-2, "float16": 2e-3}.get(name, 2e-5))
    assert not compressed_in(model)
    assert max(data.size for data in model.get_weights().values()) > 128 * 128
    ((x,), (y,)) = inputs.values(), expected.values()
    trainer = nn.Trainer(model, "mse", nn.Adam(1e-3)).fit(x, y + 1, epochs=4)
    assert trainer.loss_history_[-1] < trainer.loss_history_[0]
    smaller = loaded(proto, weights="int4")
    assert error_of(smaller.run(inputs)["y"].astype(np.float32), y) < 0.2


@pytest.mark.parametrize(
    ("weights", "bits", "error"), [("float16", 16, 1e-3), ("int8", 8.5, 0.02), ("int4", 5.25, 0.2)]
)
@pytest.mark.slow(when=lambda weights, device: device != "cpu" and weights != "int4")
def test_import_quantises_on_request(weights, bits, error, device):
    model = reopened(loaded(tied(), weights=weights), device)
    found = model.run(IDS)
    assert 0 < error_of(found["scores"], by_runtime(tied(), IDS)["scores"]) < error
    assert_same(found, by_runtime(exported(model), IDS))
    np.testing.assert_allclose(model.predict(IDS["ids"]), found["scores"], atol=1e-4)
    # The embedding is stored once.
    assert len(compressed_in(model)) == 3
    assert len(saved(model)) < (200 * max(bits, 8.5) + 2 * 256 * bits) * 128 / 8 + 5000
    assert repr(model) == repr(loaded(tied()))


def test_convolutions_and_odd_shapes_are_quantised_too():
    text = """(float[n, 33, 4, 4] x) => (float[n, 131] y) {
        z = Conv(x, filters) flat = Flatten(z) y = MatMul(flat, matrix)
    }"""
    proto = model_of(text, filters=normal(65, 33, 3, 3), matrix=normal(260, 131))
    inputs = {"x": normal(2, 33, 4, 4)}
    model = loaded(proto, weights="int4")
    # A row of 297 cannot be packed in pairs.
    assert compressed_in(model) == {"filters codes": "int8", "matrix codes": "uint8"}
    assert error_of(model.run(inputs)["y"], by_runtime(proto, inputs)["y"]) < 0.12


@pytest.mark.parametrize("bits", [4, 8])
def test_extreme_blocks_are_quantised_soundly(bits):
    rows = [np.zeros(64), np.full(64, -3.0), normal(64) * 1e-42, normal(64) * 1e38, normal(64) + 9]
    matrix = np.float32(rows)
    codes, *factors = (item for item in quantized(matrix, bits) if item is not None)
    settings = {"format": {4: "uint4", 8: "int8"}[bits], "block": (1, 64 // len(factors[0][0]))}
    found = widen(codes, *factors, **settings)
    limit = np.abs(matrix).max(1, keepdims=True) / (4 if bits == 4 else 250) + 1e-37
    assert (np.abs(found - np.float64(matrix)) <= limit).all()


def test_a_weight_beyond_float16_stays_float32():
    text = "(float[n, 130] x) => (float[n, 130] y) { y = MatMul(x, w) }"
    proto, inputs = model_of(text, w=normal(130, 130) * 1e5), {"x": normal(2, 130)}
    assert_matches(proto, inputs, "cpu", model=loaded(proto, weights="float16"))


def test_a_float16_import_trains_and_has_its_weights_set():
    proto, inputs = FILES["float16"]
    model, y = loaded(proto), by_runtime(proto, inputs)["y"]
    weights = model.get_weights()
    assert {name: data.dtype.name for name, data in weights.items()} == {
        "w": "float32",
        "b": "float32",
    }
    assert compressed_in(model) == {"w": "float16"}
    model.set_weights({"w": weights["w"] * 0})
    np.testing.assert_array_equal(model.run(inputs)["y"][0], weights["b"])
    model = loaded(proto)
    nn.Trainer(model, "mse").fit(inputs["x"], y + 1, epochs=2)
    assert (model.get_weights()["w"] != weights["w"]).any()


def test_weights_that_are_made_float16_keep_their_shapes():
    wanted, found = (loaded(tied(), weights=own).get_weights() for own in (None, "float16"))
    for name in ("table", "up", "down"):
        np.testing.assert_array_equal(found[name], np.float16(wanted[name]))


def test_training_leaves_quantised_weights_alone():
    proto, inputs = FILES["4 bits"]
    model, y = loaded(proto), by_runtime(proto, inputs)["y"]
    assert list(model.get_weights()) == ["bias"]
    with pytest.raises(InputError, match="bias"):
        model.set_weights({"w": np.zeros(3)})
    trainer = nn.Trainer(model, "mse", nn.Adam(0.1)).fit(inputs["x"], y + 1, epochs=3)
    assert trainer.loss_history_[-1] < trainer.loss_history_[0]


def test_numpy_never_widens_a_whole_matrix():
    model = loaded(tied(words=8000, width=256), weights="int8")
    tracemalloc.start()
    model.run(IDS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 256


def test_a_models_plans_share_its_weights():
    model, before = loaded(tied(words=4200, width=128), "vulkan"), len(shared_buffers._living)
    for count in (1, 40):
        model.run({"ids": np.arange(count)})
    model.predict(np.arange(3))
    assert len(shared_buffers._living) == before + 4


def test_a_sum_of_integers_stays_exact_unless_it_is_cast(device):
    text = "(uint8[n, 600] x) => (int32[n, 40] y) { y = MatMulInteger(x, w) }"
    proto = model_of(text, w=np.full((600, 40), 255, np.uint8))
    x = np.full((1, 600), 255, np.uint8)
    x[0, 0] = 254
    assert loaded(proto, device).run({"x": x})["y"][0, 0] == 600 * 255 * 255 - 255


@pytest.mark.slow
def test_the_perplexity_of_distilgpt2_in_each_format():
    path = pretrained.exported_with_cache(DISTILGPT2)
    vocabulary = pretrained.fetched(DISTILGPT2, "tokenizer.json")
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(vocabulary)
    ids = np.array([tokenizer.encode(" ".join(topics["objects"].split())).ids[:512]])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "position_ids": [range(ids.size)]}
    found = {}
    for weights in ("float32", "float16", "int8", "int4"):
        model = kpcore.onnx.load(path, "cpu", weights=weights)
        past = {port.name: np.zeros((1, 12, 0, 64)) for port in model.inputs[3:]}
        logits = np.float64(model.run(inputs | past)["logits"][0, :-1])
        right = np.take_along_axis(logits, ids.T[1:], 1)
        found[weights] = np.exp(np.log(np.exp(logits - right).sum(1)).mean())
        print(f"{weights}: perplexity {found[weights]:.2f}, {len(saved(model)) / 1e6:.0f} MB")
    for weights, most in {"float16": 1.001, "int8": 1.03, "int4": 1.15}.items():
        assert found[weights] < most * found["float32"]


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match=r"weights is 'int2'.*int4"):
        loaded(tied(), weights="int2")


@pytest.mark.parametrize("weights", [None, "float32"])
@pytest.mark.parametrize(("name", "value"), [("K", 100), ("N", 7), ("block_size", 0), ("bits", 3)])
def test_a_node_that_does_not_fit_its_codes_is_refused(name, value, weights):
    proto = onnx.ModelProto.FromString(as_bytes(FILES["4 bits"][0]))
    next(item for item in proto.graph.node[0].attribute if item.name == name).i = value
    with pytest.raises(ModelFileError, match="MatMulNBits"):
        loaded(proto, weights=weights)
