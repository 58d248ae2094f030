"""A damaged file works or is refused. It never gives a raw error, or a kernel a stray address."""

import io
import random

import numpy as np
import pytest
from faults.fuzzing import damaged_copies, modest_memory, mutated, outcomes, scrambled, signed
from faults.plans import assert_in_bounds
from faults.test_limits import KERNELS, every_layer
from google.protobuf import json_format
from nn.kit import finish, flat
from onnx_io.test_files import small
from onnx_kit import as_bytes, loaded, model_of, normal
from support import FIXTURES, reopened, saved

import kpcore
from kpcore import inspection, nn, rl
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.rl.acting import compile_acting
from kpcore.compiler.target import Target
from kpcore.errors import ModelFileError
from kpcore.graph.value import OPERATORS
from kpcore.modelfile import DATA_FORMAT, FORMAT, read_model_file
from kpcore.onnx.operators.table import CONVERTERS
from kpcore.vk.reflect import reflect

TARGETS = Target(), Target(busy_groups=512, fused_bytes=48 << 10)


def rows_for(shape):
    """Two rows, unless a file has made them larger than a game would bother to send."""
    if np.prod(shape, dtype=float) > 1e5:
        raise ModelFileError("It takes rows of another kind.")
    return np.ones((2, *shape), np.float32)


def use_network(model):
    structure = model._network.structure
    if structure.predicts_rows and structure.widest > 1e5:
        return compile_inference([structure.output_for(2)], TARGETS[0])
    x = rows_for(model.input_shape)
    y, trainer = model.predict(x), nn.Trainer(model, "mse")
    for target in TARGETS:
        assert_in_bounds(compile_inference([structure.output_for(5)], target), target)
    assert_in_bounds(trainer._recipe.compile(model._network.structure, TARGETS[1], 5), TARGETS[1])
    trainer.fit(x, y)


def use(content):
    model = kpcore.load(io.BytesIO(content), "cpu")
    repr(model), saved(model)
    if isinstance(model, nn.Model):
        use_network(model)
    elif isinstance(model, rl.Policy):
        design = model._state.design
        learner = rl.Learner(model, rollout=8, epochs=1)
        for _ in range(8):
            assert np.isfinite(learner.decide([0], rows_for([design.inputs])[:1])).all()
        finish(learner.begin_update(None))
        assert_in_bounds(compile_acting(design, 16, TARGETS[1]), TARGETS[1])
    else:
        x = rows_for([model.n_features_in_])
        model.set_params(iterations=2).partial_fit(x, model.predict(x))


def resume(content):
    trainer = nn.Trainer.resume(io.BytesIO(content), "cpu")
    x = rows_for(trainer.model.input_shape)
    trainer.fit(x, [0, 1], 2, validation=(x, [0, 1])).save_checkpoint(io.BytesIO())


SOURCES = {
    "logistic": lambda: (FIXTURES / "logistic-v1.kpmodel").read_bytes(),
    "layers": lambda: saved(every_layer()),
    "dense": lambda: saved(nn.mlp([4, 4, 4], "gelu")),
    "imported": lambda: (FIXTURES / "imported-v1.kpmodel").read_bytes(),
    "imported loops": lambda: (FIXTURES / "loops-and-trees-v1.kpmodel").read_bytes(),
    "policy": lambda: (FIXTURES / "policy-v1.kpmodel").read_bytes(),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_model(kind, seeds):
    words = sorted(CONVERTERS if kind.startswith("imported") else OPERATORS)
    count = 25 if kind == "policy" else 60
    cases = damaged_copies(SOURCES[kind](), FORMAT, seeds(count, 10 * count), words)
    assert min(outcomes(cases, use)) > 0


def test_a_policy_with_vast_weights_is_refused_rather_than_giving_nan():
    file = read_model_file(FIXTURES / "policy-v1.kpmodel")
    for name in file.model["parameters"]:
        tensors = file.tensors | {name: np.full_like(file.tensors[name], 3e38)}
        with pytest.raises(ModelFileError, match="too large"):
            use(signed(FORMAT, {"graph": file.graph, "model": file.model}, tensors))


def test_a_checkpoint(seeds):
    file = read_model_file(FIXTURES / "network-v1.kpmodel")

    def cases():
        for seed in seeds(60, 600):
            trainer = mutated(file.model["trainer"], random.Random(seed))
            parts = {"graph": file.graph, "model": file.model | {"trainer": trainer}}
            yield seed, signed(FORMAT, parts, file.tensors)

    assert min(outcomes(cases(), resume)) > 0


def test_a_data_set(seeds):
    content = (FIXTURES / "dataset-v1.kpdata").read_bytes()

    def use_samples(content):
        rows, targets, _ = nn.load_dataset(io.BytesIO(content))
        assert (rows.ndim, targets.ndim, len(rows)) == (2, 2, len(targets))
        assert rows.dtype == targets.dtype == np.float32
        nn.Dataset(100).add(rows, targets)

    assert min(outcomes(damaged_copies(content, DATA_FORMAT, seeds(200, 3000)), use_samples)) > 0


@pytest.mark.parametrize("name", ["network-v1.kpmodel", "dataset-v1.kpdata"])
def test_the_container(name, seeds):
    content = (FIXTURES / name).read_bytes()
    cases = ((n, scrambled(content, random.Random(n))) for n in seeds(300, 20_000))

    def numbers(case):
        if name.endswith("data"):
            return nn.load_dataset(io.BytesIO(case)).rows.tolist()
        return flat(kpcore.load(io.BytesIO(case))).tolist()

    def read(case):
        assert numbers(case) == expected

    expected = numbers(content)
    with modest_memory():
        assert outcomes(cases, read)[1] > 250


def recurrent():
    text = """(float[n, 2, 4, 4] x) => (float[n, 3] y) {
        padded = Pad<mode = "reflect">(x, pads)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [0, 0, 1, 1]>(padded)
        spread = ConvTranspose<strides = [2, 2], dilations = [1, 1]>(pooled, filters)
        even = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(spread)
        flat = Flatten<axis = 1>(even)
        part = Slice(flat, starts, ends, axes)
        steps = Unsqueeze(part, starts)
        all, last = GRU<hidden_size = 3>(steps, given, kept)
        y = ReduceMean<axes = [0], keepdims = 0>(last)
    }"""
    weights = {"filters": normal(2, 1, 2, 2), "given": normal(1, 9, 4), "kept": normal(1, 9, 3)}
    return model_of(text, pads=[0, 0, 1, 1] * 2, starts=[0], ends=[4], axes=[1], **weights)


@pytest.mark.filterwarnings("ignore:Bool value")
@pytest.mark.parametrize("make", [small, recurrent])
def test_onnx_that_parses_but_makes_no_sense(make, seeds, tmp_path):
    tree, path = json_format.MessageToDict(make()), tmp_path / "model.onnx"
    for node in tree["graph"]["node"]:
        for item in node.get("attribute", ()):
            item |= {"i": int(item["i"])} if "i" in item else {}
            item |= {"ints": list(map(int, item["ints"]))} if "ints" in item else {}

    def cases():
        for seed in seeds(60, 600):
            try:
                yield (
                    seed,
                    json_format.ParseDict(mutated(tree, random.Random(seed)), type(make())()),
                )
            except (json_format.ParseError, TypeError, AttributeError, OverflowError):
                continue

    def use_import(proto):
        path.write_bytes(as_bytes(proto))
        inspection.describe(path)
        use_network(reopened(loaded(proto)))

    assert min(outcomes(cases(), use_import)) > 0


def test_spirv(seeds):
    shaders = [path.read_bytes() for path in KERNELS if path.stat().st_size < 9000]

    def cases():
        for seed in seeds(400, 20_000):
            chance = random.Random(seed)
            code = chance.choice(shaders)
            if seed % 2:
                yield seed, scrambled(code, chance)
                continue
            # Small numbers are ids, so this ties types and functions in knots.
            words = np.frombuffer(code, "<u4").copy()
            for place in chance.choices(np.flatnonzero(words < words[3]), k=4):
                words[place] = chance.randrange(words[3])
            yield seed, words.tobytes()

    assert min(outcomes(cases(), reflect.__wrapped__)) > 50
