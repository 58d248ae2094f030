"""Each ONNX operator, with absurd attributes, shapes and settings, works or is refused."""

import copy
import random
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from faults.fuzzing import NUMBERS, modest_memory, outcomes
from faults.plans import assert_in_bounds
from onnx import AttributeProto, helper
from onnx_io import test_fused, test_quantized, test_scikit_learn
from onnx_io.test_node_cases import as_array, cases
from onnx_kit import by_runtime, exported, loaded, normal
from support import reopened

from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target
from kpcore.onnx.functions import EXPANDED
from kpcore.onnx.operators.forms import declared_shapes, general_form
from kpcore.onnx.operators.split import Split
from kpcore.onnx.operators.table import CONVERTERS
from kpcore.onnx.operators.tensor import TYPES
from kpcore.runtime.numpy_executor import NumpyExecutor

WHOLE = [sign * n for n in (*NUMBERS, 300, 20_000, 2**63 - 1) for sign in (1, -1) if n < 2**63]
REAL = (0, -1, 0.5, 1e-30, 300, 1e5, 1e30, -1e30, np.inf, np.nan)


@pytest.fixture
def small_limit(monkeypatch):
    """With the limit this low, an allocation that escapes it stands out."""
    monkeypatch.setattr("kpcore.onnx.operators.limits.MOST_ELEMENTS", 1 << 16)
    monkeypatch.setattr("kpcore.onnx.operators.loops.MOST_NODES", 1000)
    monkeypatch.setattr("kpcore.onnx.operators.loops.MOST_NODES_RUN", 2000)


def cases_by_operator():
    found = {}
    for case in cases():
        first, *others = case.model.graph.node
        plain = all(getattr(x, "dtype", object) in TYPES.values() for x in case.data_sets[0][0])
        if plain and not others and first.op_type in (*CONVERTERS, *EXPANDED):
            found.setdefault(first.op_type, []).append(case)
    return list(found.values())


def odd_numbers(numbers, chance, pool):
    numbers = list(numbers) or [1] * chance.randrange(1, 5)
    new, roll = chance.choice(pool), chance.random()
    if roll < 0.15:
        return chance.choice((numbers[1:], numbers * 2))
    place = chance.randrange(len(numbers))
    return [new if roll < 0.45 or at == place else old for at, old in enumerate(numbers)]


def change_attribute(node, opset, chance):
    known = {item.name: item for item in node.attribute}
    if not node.domain and onnx.defs.has(node.op_type, opset):
        known = onnx.defs.get_schema(node.op_type, opset).attributes
    if not known:
        return
    name = chance.choice(sorted(known))
    own = next((item for item in node.attribute if item.name == name), None)
    own = own or node.attribute.add(name=name, type=int(known[name].type))
    if own.type == AttributeProto.INT:
        own.i = chance.choice(WHOLE)
    elif own.type == AttributeProto.FLOAT:
        own.f = chance.choice(REAL)
    elif own.type == AttributeProto.INTS:
        own.ints[:] = odd_numbers(own.ints, chance, WHOLE)
    elif own.type == AttributeProto.FLOATS:
        own.floats[:] = odd_numbers(own.floats, chance, REAL)


def changed_array(array, chance):
    roll = chance.random()
    with np.errstate(all="ignore"):
        if roll < 0.1:
            return array.astype(chance.choice((np.float32, np.float16, np.int64, np.uint8, bool)))
        if roll < 0.4 or not 0 < array.size <= 64:
            shape = odd_numbers(array.shape, chance, (0, 1, 2, 3, 300))
            return np.resize(array, shape) if np.prod(shape, dtype=float) < 1e5 else array
        new = odd_numbers(array.flat, chance, REAL if array.dtype.kind == "f" else WHOLE)
        return np.resize(np.array(new).astype(array.dtype), array.shape)


def spoilt(case, chance):
    """The model and its inputs. Some of those become weights, which a file's author chooses."""
    model = copy.deepcopy(case.model)
    graph = model.graph
    names = [item.name for item in graph.input]
    arrays = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
    for _ in range(chance.choice((1, 1, 2, 3))):
        if arrays and chance.random() < 0.5:
            name = chance.choice(names)
            arrays[name] = changed_array(arrays[name], chance)
        else:
            change_attribute(graph.node[0], model.opset_import[0].version, chance)
    del graph.input[:]
    for name in [name for name in names if arrays[name].ndim and chance.random() < 0.15]:
        # A node before it makes this input as large as it likes, and the file stays small.
        shape = odd_numbers(arrays[name].shape, chance, (200, 20_000, 2**26))
        graph.initializer.append(onnx.numpy_helper.from_array(np.int64(shape), f"{name}.shape"))
        graph.node.insert(0, helper.make_node("Expand", [f"{name}.0", f"{name}.shape"], [name]))
        arrays[f"{name}.0"] = np.resize(arrays.pop(name), 1)
    for index, name in enumerate(list(arrays)):
        if chance.random() < (0.6 if index else 0.2):
            graph.initializer.append(onnx.numpy_helper.from_array(arrays.pop(name), name))
        else:
            code = helper.np_dtype_to_tensor_dtype(arrays[name].dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, arrays[name].shape))
    for item in graph.output:
        item.type.tensor_type.ClearField("shape")
    return model, arrays


def use(case):
    proto, arrays = case
    with modest_memory():
        model = reopened(loaded(proto))
        model.run(arrays)
    structure = model._network.structure
    form = general_form(structure.source, structure.tensors(), declared_shapes(structure.source))
    if values := [*Split.of(structure.source, form).values.values()]:
        assert_in_bounds(plan := compile_inference(values, Target()), Target())
        NumpyExecutor(plan).run("predict")  # A kernel's twin cannot leave its buffer unnoticed.


def test_any_operator(seeds, small_limit):
    operators = cases_by_operator()

    def spoilt_cases():
        for seed in seeds(320, 3000):
            chance = random.Random(seed)
            yield seed, spoilt(chance.choice(operators[seed % len(operators)]), chance)

    assert min(outcomes(spoilt_cases(), use)) > 50


def alone(proto, inputs):
    """A case for each node of another domain, with what it is given in this model."""
    proto = copy.deepcopy(proto)
    graph = proto.graph
    made = {name for node in graph.node for name in node.output if name}
    made -= {item.name for item in graph.output}
    graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(made)))
    arrays = inputs | by_runtime(proto, inputs) | {x.name: as_array(x) for x in graph.initializer}
    for node in (node for node in graph.node if node.domain):
        given = list(dict.fromkeys(filter(None, node.input)))
        results = [helper.make_tensor_value_info(name, 1, None) for name in node.output if name]
        ports = list(map(helper.make_empty_tensor_value_info, given))
        model = helper.make_model(helper.make_graph([node], "alone", ports, results))
        yield SimpleNamespace(model=model, data_sets=[([arrays[name] for name in given], [])])


@pytest.mark.slow
def test_any_operator_of_another_domain(seeds, small_limit, tmp_path):
    rows, sk = {"X": normal(3, 4)}, test_scikit_learn
    models = [
        (test_quantized.statically_quantized(tmp_path, "QUInt8", True), {"x": normal(1, 3, 8, 8)})
    ]
    models += [case.values for case in test_fused.CASES]
    fitted = [sk.classifier(kind, "two indices") for kind in ("boosted", "svm", "pipeline")]
    fitted += [
        sk.converted(sk.REGRESSORS[kind], sk.NUMBERS) for kind in ("boosted", "linear", "svm")
    ]
    models += [(onnx.load_from_string(exported(loaded(proto))), rows) for _, proto in fitted]
    found = [case for model in models for case in alone(*model)]
    spoilt_cases = (
        (seed, spoilt(found[seed % len(found)], random.Random(seed))) for seed in seeds(0, 4000)
    )
    assert min(outcomes(spoilt_cases, use)) > 10
