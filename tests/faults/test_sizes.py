"""Small files that describe vast models are refused before anything is allocated."""

import io
import os
import struct

import numpy as np
import onnx
import pytest
from faults.fuzzing import modest_memory, signed
from onnx_kit import loaded, model_of, normal
from support import FIXTURES, ROOT, run_python

import kpcore
from kpcore import nn
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target
from kpcore.errors import ModelFileError, StorageError
from kpcore.files import LARGEST_FILE
from kpcore.modelfile import FORMAT, read_model_file
from kpcore.vk.reflect import reflect


def network(*steps):
    """Each step takes the one before, and then any further inputs that it names."""
    names = ["x", *(f"%{index}" for index in range(len(steps)))]
    nodes = [
        {"op": op, "inputs": [names[at], *more], "output": names[at + 1], "attributes": attributes}
        for at, (op, attributes, *more) in enumerate(steps)
    ]
    inputs = [{"name": "x", "shape": ["rows", 1, 1, 1]}]
    graph = {"inputs": inputs, "nodes": nodes, "outputs": names[-1:]}
    model = {"kind": "network", "parameters": [], "layers": []}
    return signed(FORMAT, {"graph": graph, "model": model}, {"w": np.ones((1, 1, 1, 1), "f4")})


def changed(name, **parts):
    file = read_model_file(FIXTURES / name)
    return signed(FORMAT, {"graph": file.graph, "model": file.model | parts}, file.tensors)


def grown(*lengths):
    return "expand", {"shape": [-1, *lengths]}


FAR = {"stride": [60000, 60000], "padding": [60000, 60000]}
VAST_ACTION = {"name": "a", "kind": "continuous", "size": 65536, "low": 0, "high": 1}
MODELS = {
    "numbers in one result": lambda: network(grown(1, 20000, 20000), ("sum", {"axes": [2, 3]})),
    "padded image": lambda: network(("conv2d", FAR, "w")),
    "10,001 operators": lambda: network(*[("tanh", {})] * 10_001),
    "mixes the rows": lambda: network(
        ("transpose", {"axes": [1, 0, 2, 3]}), ("add", {}, "x"), ("sum", {"axes": [1]})
    ),
    "2 inputs": lambda: network(("dropout", {}, "w")),
    "letters": lambda: changed(
        "logistic-v1.kpmodel", classes=["a" * 10**5, *"b" * 10**4], class_type="str"
    ),
    "list of weights": lambda: changed("policy-v1.kpmodel", hidden=[2**30]),
    "damaged": lambda: changed("policy-v1.kpmodel", actions=[VAST_ACTION] * 1000),
}


@pytest.mark.parametrize("message", MODELS)
def test_a_model(message):
    content = MODELS[message]()
    with modest_memory(), pytest.raises(ModelFileError, match=message):
        kpcore.load(io.BytesIO(content))


def test_the_checks_hold_where_python_leaves_out_assertions(tmp_path):
    (path := tmp_path / "model").write_bytes(MODELS["padded image"]())
    done = run_python("-O", "-c", "import sys, kpcore; kpcore.load(sys.argv[1])", path)
    assert "ModelFileError" in done.stderr


def test_layers_are_held_to_the_limits_of_their_files():
    frame = (64, 1080, 1920)
    assert nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), input_shape=frame).output_shape == frame
    with pytest.raises(ValueError, match="under a filter"):
        nn.Sequential(nn.Conv2d(1, 1, 100), input_shape=(1, 2000, 2000))
    with pytest.raises(ValueError, match="multiply-adds"):
        nn.Model(lambda x: x @ x, (11000, 11000))


def test_a_checkpoint_whose_count_of_epochs_would_wrap():
    trainer = read_model_file(FIXTURES / "network-v1.kpmodel").model["trainer"]
    trainer["state"]["epoch"] = 2**32 - 1
    with pytest.raises(ModelFileError, match="4294967295 epochs"):
        nn.Trainer.resume(io.BytesIO(changed("network-v1.kpmodel", trainer=trainer)))


def test_a_long_chain_within_the_limit_compiles():
    model = nn.Sequential(nn.Linear(4, 4), *[nn.Flatten()] * 2000)
    assert len(nn.Trainer(model, "mse").fit(normal(2, 4), normal(2, 4)).loss_history_) == 1
    assert compile_inference([model._network.structure.output_for(2)], Target()).programs["predict"]


def test_a_file_beyond_the_limit_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr("kpcore.files.LARGEST_FILE", 1 << 20)
    (path := tmp_path / "model").touch()
    os.truncate(path, (1 << 20) + 1)
    for load in (kpcore.load, kpcore.onnx.load, nn.load_dataset):
        with pytest.raises(StorageError, match="beyond the limit"):
            load(path)
    assert f"{LARGEST_FILE >> 30} GiB" in (ROOT / "docs" / "formats.md").read_text()


def test_onnx_padding_that_is_mostly_stepped_over():
    text = """(float[1, 1, 4, 4] x) => (float y) {
        y = Conv<pads = [60000, 60000, 60000, 60000], strides = [60000, 60000]>(x, w)
    }"""
    with pytest.raises(ModelFileError, match="padded image"):
        loaded(model_of(text, w=normal(1, 1, 2, 2)))


VAST = "x = Expand(one, lengths)"
NODES = {
    "ArgMax": ([2**40], f"{VAST} y = ArgMax(x)"),
    "diagonal": ([2**20] * 2, f'{VAST} y = Einsum<equation = "ii">(x)'),
    "EyeLike": ([2**20] * 2, f"{VAST} y = EyeLike(x)"),
    "Trilu": ([2**20] * 2, f"{VAST} y = Trilu(x)"),
    "backwards": ([2**40], f"{VAST} y = Slice(x, last, first, first, last)"),
    "scatter": ([2**40], f"{VAST} y = ScatterElements(x, first, one)"),
    "indices": ([1, 1, 2**40], f"{VAST} z, y = MaxPool<kernel_shape = [1]>(x)"),
    "window": ([1, 1, 2**24], f"{VAST} z, y = MaxPool<kernel_shape = [8192], strides = [8192]>(x)"),
    "filter": ([1, 1, 2000, 2000], f"{VAST} y = Conv<pads = [999, 999, 999, 999]>(x, x)"),
    "volume": ([1, 1, 2**20, 1, 1], f"{VAST} y = Conv(x, x)"),
    "Resize": ([2**40], "y = Resize(one, , , lengths)"),
    "hollow": ([0, 2**40], f"{VAST} y = ReduceMax<axes = [0]>(x)"),
    "Hardmax": ([2**40], f"{VAST} y = Hardmax(x)"),
    "empty": ([2**20, 0], f"{VAST} t = Transpose(x) y = MatMul(x, t)"),
}


@pytest.mark.parametrize("name", NODES)
def test_onnx_nodes_that_would_make_a_table_as_large_as_a_vast_input(name):
    lengths, body = NODES[name]
    text = f"(float[1] one) => (float y) {{ {body} }}"
    with modest_memory(), pytest.raises(ModelFileError, match="beyond the limit"):
        loaded(model_of(text, lengths=lengths, first=[0], last=[-1]))


def test_onnx_nodes_that_unroll_into_too_many_operators(monkeypatch):
    monkeypatch.setattr("kpcore.onnx.operators.lowering.MOST_OPERATORS", 1000)
    text = "(float[100, 1, 1] x) => (float y) { a, b = RNN(x, w, w) c, y = RNN(x, b, w) }"
    one_node = text.replace("c, y = RNN(x, b, w)", "y = Neg(b)")
    loaded(model_of(one_node, w=normal(1, 1, 1)))  # This much is within the limit.
    with pytest.raises(ModelFileError, match="operators once its nodes are written out"):
        loaded(model_of(text, w=normal(1, 1, 1)))


@pytest.mark.parametrize("last", ["Neg", "mine.F0"], ids=["doubling", "cycle"])
def test_onnx_functions_that_stand_for_endless_nodes(last):
    proto = model_of("(float[1] x) => (float[1] y) { y = mine.F0(x) }")
    proto.opset_import.append(onnx.helper.make_opsetid("mine", 1))
    for level in range(50):
        call = f"mine.F{level + 1}" if level < 49 else last
        proto.functions.append(
            onnx.parser.parse_function(
                f'<domain: "mine", opset_import: ["": 17, "mine": 1]> F{level} (a) => (c) '
                f"{{ b = {call}(a) c = {call}(b) }}"
            )
        )
    with pytest.raises(ModelFileError, match="beyond the limit" if last == "Neg" else "recursion"):
        loaded(proto)


def test_spirv_types_that_double_at_each_level():
    def op(code, *operands):
        return [len(operands) + 1 << 16 | code, *operands]

    words = [0x07230203, 0x10000, 0, 100, 0, *op(14, 0, 1), *op(15, 5, 90, 0x6E69616D, 0)]
    words += [*op(16, 90, 17, 1, 1, 1), *op(22, 1, 32)]
    words += [word for level in range(1, 61) for word in op(30, level + 1, level, level)]
    words += [*op(32, 80, 9, 61), *op(59, 80, 81, 9), *op(54, 1, 90, 0, 1), *op(56)]
    push = reflect(struct.pack(f"{len(words)}I", *words)).push
    assert (push.size, push.scalars) == (4 << 60, {"float32"})
