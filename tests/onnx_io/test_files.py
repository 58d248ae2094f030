"""Sound and unsound files, ONNX's and kpcore's own."""

import io
import json
import shutil

import numpy as np
import onnx
import pytest
from nn.kit import spoilt
from onnx import TensorProto, helper
from onnx_kit import as_bytes, assert_matches, by_runtime, loaded, model_of, normal
from support import FIXTURES, reopened, run_python, saved

import kpcore
from kpcore.errors import InputError, KomputeError, MissingFileError, ModelFileError
from kpcore.modelfile import read_model_file

FIXTURE = FIXTURES / "imported-v1.kpmodel"
X = {"x": np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 1, 4, 4)}
EXPECTED = [[0.2422, 0.38651, 0.37129], [0.18662, 0.44581, 0.36757]]
"""From ONNX Runtime."""


def small():
    """The model behind FIXTURE: shape arithmetic, a scalar, float16, a branch and an infinity."""
    text = """(float[n, 1, 4, 4] x) => (float[n, 3] y, int64[n] best) {
        filters = Cast<to = 1>(narrow)
        seen = Conv<pads = [1, 0, 1, 0]>(x, filters)
        capped = Clip<min = -0.5, max = inf>(seen)
        shape = Shape(x)
        rows = Gather(shape, zero)
        listed = Unsqueeze<axes = [0]>(rows)
        target = Concat<axis = 0>(listed, rest)
        flat = Reshape(capped, target)
        scores = Gemm<transB = 1>(flat, weight, bias)
        many = Greater(rows, zero)
        y = If(many) <then_branch = a () => (float[n, 3] t) { t = Softmax(scores) },
                      else_branch = b () => (float[n, 3] t) { t = Identity(scores) }>
        best = ArgMax<axis = 1, keepdims = 0>(y)
    }"""
    weights = {"narrow": normal(2, 1, 3, 3).astype(np.float16), "weight": normal(3, 16) / 4}
    return model_of(text, 9, **weights, bias=normal(3), zero=np.int64(0), rest=[-1])


def test_a_version_1_file_runs(device):
    found = kpcore.load(FIXTURE, device).run(X)
    np.testing.assert_allclose(found["y"], EXPECTED, atol=1e-4)
    assert found["best"].tolist() == np.argmax(EXPECTED, 1).tolist()


def test_a_saved_model_needs_no_onnx_package():
    program = f"""
import sys; sys.modules["onnx"] = sys.modules["google.protobuf"] = None
import numpy, kpcore
print(kpcore.load({str(FIXTURE)!r}).run({{"x": numpy.ones((7, 1, 4, 4))}})["y"].shape)
try: kpcore.onnx.load("model.onnx")
except ImportError as error: print(error)
"""
    result = run_python("-c", program)
    assert result.stdout.startswith("(7, 3)\nONNX files need the onnx package"), result.stderr
    assert "Run: pip install onnx" in result.stdout


def test_the_saved_graph_is_strict_json():
    json.dumps(read_model_file(io.BytesIO(saved(loaded(small())))).graph, allow_nan=False)
    assert_matches(small(), X, "cpu", model=reopened(loaded(small())))


def test_a_saved_model_with_any_part_wrong_works_or_is_refused(full):
    files, refused = spoilt(read_model_file(FIXTURE)), 0
    for index in np.random.default_rng(0).permutation(len(files))[: None if full else 400]:
        files[index].write(content := io.BytesIO())
        try:
            kpcore.load(io.BytesIO(content.getvalue()), "cpu").run(X)
        except KomputeError:
            refused += 1
    assert refused > 200


def test_a_file_cut_anywhere_is_refused():
    whole = as_bytes(small())
    for length in range(len(whole)):
        with pytest.raises(ModelFileError, match=r"cut short|opset 0"):
            loaded(whole[:length])


def test_a_file_with_any_byte_changed_works_or_is_refused(full):
    whole, random, refused = as_bytes(small()), np.random.default_rng(0), 0
    for _ in range(4000 if full else 600):
        content = bytearray(whole)
        content[random.integers(len(whole))] = random.choice(
            [0, 1, 2, 127, 255, random.integers(256)]
        )
        try:
            reopened(loaded(bytes(content))).run(X)
        except KomputeError:
            refused += 1
    assert refused > 300


def test_files_of_other_kinds(tmp_path):
    with pytest.raises(ModelFileError, match="Git LFS pointer"):
        loaded(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 63746\n")
    with pytest.raises(ModelFileError, match="another kind of file"):
        loaded(b"<!DOCTYPE html><html>")
    with pytest.raises(ModelFileError, match=r"kpcore\.load"):
        kpcore.onnx.load(FIXTURE)
    with pytest.raises(ModelFileError, match=r"kpcore\.onnx\.load"):
        kpcore.load(io.BytesIO(as_bytes(small())))
    with pytest.raises(MissingFileError):
        kpcore.onnx.load(tmp_path / "none.onnx")
    with pytest.raises(InputError, match="not a path"):
        kpcore.onnx.load(small())


def test_all_that_is_unsupported_is_named_at_once():
    text = """(float[2, 2] x, bfloat16[2] z, seq(float[2]) list) => (float y) {
        a = Det(x)
        b = com.example.Magic(a)
        c = Relu<slope = 2>(b)
        d = Pad<mode = "mirror">(c)
        e = Cast<to = 8>(d)
        y = RNN<activations = ["Affine"]>(e, e, e)
    }"""
    with pytest.raises(ModelFileError) as caught:
        loaded(model_of(text))
    named = str(caught.value).partition(": ")[2].partition(". docs")[0].split("; ")
    assert named == [
        *("type bfloat16", "type sequence", "operator Det", "operator com.example.Magic"),
        *("attribute slope of Relu", "attribute mode='mirror' of Pad", "type string"),
        "activation Affine of RNN",
    ]


def test_a_port_whose_type_is_neither_declared_nor_inferred():
    proto = model_of("(float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.graph.input[0].ClearField("type")
    with pytest.raises(ModelFileError, match="'x' without a declared type"):
        loaded(proto)


@pytest.mark.parametrize("opset", [6, 999])
def test_an_opset_outside_the_range(opset):
    with pytest.raises(ModelFileError, match=f"opset {opset}"):
        loaded(model_of("(float[2] x) => (float[2] y) { y = Add(x, x) }", opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle: (Add|Relu) node"),
        ("y = Add(x, y)", "cycle: Add node 'y'"),
        ("y = Add(x, ghost)", "needs 'ghost', which nothing gives"),
        ("z = Relu(x)", "nothing gives the output 'y'"),
        ("y = Relu(x) y = Neg(x)", "'y' is given twice"),
        ("y = MatMul(x, weight)", r"MatMul node 'y' is given shapes \(n, 2\), \(3, 3\)"),
        ("y = ConstantOfShape(huge)", "beyond the limit of 536,870,912 elements"),
        ("y = Expand(x, huge)", "beyond the limit of 536,870,912 elements"),
        ("y = Range(zero, many, one)", "beyond the limit"),
    ],
)
def test_an_unsound_graph(body, message):
    numbers = {"huge": [1 << 20, 1 << 20, 1], "zero": 0, "one": 1, "many": 1 << 50}
    with pytest.raises(ModelFileError, match=message):
        loaded(
            model_of(f"(float[n, 2] x) => (float y) {{ {body} }}", weight=normal(3, 3), **numbers)
        )


def test_a_declared_size_beyond_the_limit_is_refused_before_it_is_read():
    with pytest.raises(ModelFileError, match=r"'x' has shape .* beyond the limit"):
        loaded(model_of("(float[65536, 65536] x) => (float y) { y = Relu(x) }"))
    for shape, message in [([1 << 40], "beyond the limit"), ([1 << 28], "does not hold")]:
        proto = model_of("(float[1] x) => (float y) { y = Add(x, w) }")
        proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=shape)
        with pytest.raises(ModelFileError, match=f"'w' .*{message}"):
            loaded(proto)


def test_nodes_out_of_order_and_names_that_kpcore_uses_itself():
    text = "(float[n, 2] rows) => (float[n, 2] y) { y = Add(a, constant1) a = Mul(rows, x) }"
    proto = model_of(text, x=normal(2), constant1=normal(2, seed=1))
    model, rows = reopened(loaded(proto)), normal(3, 2)
    np.testing.assert_allclose(model.predict(rows), by_runtime(proto, {"rows": rows})["y"], 1e-6)


def test_a_models_own_functions():
    proto = model_of("(float[n] x) => (float[n] y) { y = mine.Twice(x) }")
    proto.opset_import.append(helper.make_opsetid("mine", 1))
    text = '<domain: "mine", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }'
    proto.functions.append(onnx.parser.parse_function(text))
    assert_matches(proto, {"x": normal(3)}, "cpu")


@pytest.fixture
def apart(tmp_path):
    """Writes the small model with its weights in another file, and then names `location`."""
    (tmp_path / "game" / "sub").mkdir(parents=True)
    path = tmp_path / "game" / "model.onnx"
    onnx.save(small(), path, save_as_external_data=True, location="weights", size_threshold=0)

    def named(location):
        proto = onnx.load(path, load_external_data=False)
        for tensor in proto.graph.initializer:
            tensor.external_data[0].value = location
        path.write_bytes(as_bytes(proto))
        return path

    return named


@pytest.mark.parametrize("location", ["weights", "sub/weights", "sub\\weights"])
def test_external_weights(apart, location):
    path = apart(location)
    shutil.copy(path.parent / "weights", path.parent / "sub")
    assert_matches(small(), X, "cpu", model=kpcore.onnx.load(path, "cpu"))
    with path.open("rb") as file:
        assert_matches(small(), X, "cpu", model=kpcore.onnx.load(file, "cpu"))
    with pytest.raises(ModelFileError, match="Load it by its path"):
        loaded(path.read_bytes())


def test_weights_outside_the_models_folder(apart, tmp_path):
    shutil.copy(tmp_path / "game" / "weights", tmp_path)
    (tmp_path / "game" / "link").symlink_to(tmp_path / "weights")
    outside = str(tmp_path / "weights")
    for location in (
        "../weights",
        "sub/../../weights",
        "..\\weights",
        outside,
        "C:weights",
        "link",
    ):
        with pytest.raises(ModelFileError, match="outside the model's folder"):
            kpcore.onnx.load(apart(location))


def test_weights_that_are_missing_cut_or_a_pointer(apart):
    with pytest.raises(MissingFileError, match="weights file 'gone' is missing"):
        kpcore.onnx.load(apart("gone"))
    path = apart("weights")
    weights = path.parent / "weights"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(ModelFileError, match="'weights' is cut short"):
        kpcore.onnx.load(path)
    weights.write_bytes(b"version https://git-lfs.github.com/spec/v1\n" + b"0" * 999)
    with pytest.raises(ModelFileError, match="Git LFS pointer"):
        kpcore.onnx.load(path)
