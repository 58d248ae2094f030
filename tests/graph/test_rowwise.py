"""Softmax, normalisations and attention, each as one dispatch."""

import numpy as np
import pytest
from graph_kit import assert_plan_agrees

from kpcore.compiler.network.inference import compile_inference, compile_programs
from kpcore.compiler.network.simplifying import simplified
from kpcore.compiler.target import Target
from kpcore.graph.value import ancestry, apply, variable


class Inputs(dict):
    def __call__(self, *shape, data=None):
        name = f"v{len(self)}"
        random = np.random.default_rng(len(self))
        self[name] = np.float32(random.normal(size=shape) if data is None else data)
        return variable(name, self[name].shape)


def kernels(*outputs):
    program = compile_inference(outputs, Target()).programs["predict"]
    return [dispatch.kernel.removeprefix("network/") for dispatch in program]


def softmax(x):
    last = len(x.shape) - 1
    powers = apply("exp", x - apply("max", x, axes=(last,)))
    return powers / powers.sum(last)


def layer_norm(x, weight, bias):
    centred = x - x.mean(len(x.shape) - 1)
    spread = apply("sqrt", (centred * centred).mean(len(x.shape) - 1) + 1e-5)
    return centred / spread * weight + bias


SHAPES = [(1, 2), (3, 17), (2, 5, 384), (1, 768), (700, 33), (2, 2048)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_softmax_and_a_normalisation(shape, device):
    new = Inputs()
    outputs = [
        softmax(new(*shape) * 30.0 + new(shape[-1])),
        layer_norm(new(*shape) + new(*shape), new(shape[-1]), new(shape[-1])),
    ]
    assert kernels(*outputs) == ["rowwise"] * 2
    assert_plan_agrees(outputs, new, device, busy_groups=8)


def test_a_row_that_is_too_long_for_one_workgroup_takes_several_dispatches(device):
    output = softmax((new := Inputs())(2, 5000))
    assert "rowwise" not in kernels(output)
    assert_plan_agrees([output], new, device)


def test_a_value_that_is_also_wanted_outside_is_stored(device):
    x = (new := Inputs())(6, 40) * 2.0
    powers = apply("exp", x)
    assert_plan_agrees([powers / powers.sum(1), powers, x.sum(1)], new, device)


def test_a_row_keeps_its_nan_and_its_infinities_to_itself(device):
    rows = np.random.default_rng(0).normal(size=(4, 21))
    rows[1, 20], rows[2, 3:] = np.nan, -np.inf
    assert_plan_agrees([softmax((new := Inputs())(data=rows))], new, device)


@pytest.mark.parametrize(
    ("heads", "queries", "keys", "depth", "width"),
    [(1, 1, 2, 2, 4), (12, 1, 300, 64, 64), (3, 7, 9, 6, 12), (2, 33, 33, 32, 32)],
)
def test_attention(heads, queries, keys, depth, width, device):
    new = Inputs()
    asked = new(queries, heads, depth).transpose(1, 0, 2) * depth**-0.5
    scores = asked @ new(heads, keys, depth).transpose(0, 2, 1) + new(queries, keys)
    output = (softmax(scores) @ new(heads, keys, width)).transpose(1, 0, 2).reshape(queries, -1)
    assert kernels(output) == ["attention"]
    assert_plan_agrees([output], new, device)


def test_attention_leaves_out_the_values_of_padding_whatever_they_hold(device):
    new, keep = Inputs(), np.arange(6)[:, None] < 4
    values = new(data=np.where(keep, np.ones((2, 6, 8)), np.nan))
    shares = softmax(new(2, 3, 8) @ new(2, 8, 6))
    output = (shares @ apply("mask", values, new(data=keep))).transpose(1, 0, 2)
    assert kernels(output) == ["attention"]
    assert_plan_agrees([output], new, device)


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_with_reductions(seed, device, full):
    for turn in range(12 if full else 1):
        random, new = np.random.default_rng([seed, turn]), Inputs()
        shape = (*random.choice([1, 2, 5], random.integers(1, 3)).tolist(), 3 + 31 * seed)
        values = [new(*shape), new(shape[-1]), new(*shape[:-1], 1)]
        for _ in range(random.integers(3, 24)):
            a, b = values[-1], values[random.integers(len(values))]
            last = (len(a.shape) - 1,)
            choices = a + b, a * b, apply("tanh", a), a.mean(*last), apply("max", a, axes=last)
            values.append(choices[random.integers(5)])
        outputs = [values[-1] + values[0], values[random.integers(3, len(values))]]
        assert_plan_agrees(outputs, new, device, 1e-4)


def test_equal_values_are_computed_once():
    x = variable("x", (4, 4))
    (output,) = simplified([apply("exp", x + 1.0) @ apply("exp", x + 1.0) + apply("exp", x + 2.0)])
    assert [value.op for value in ancestry([output])].count("exp") == 2


def test_state_is_updated_in_place_only_where_nothing_else_reads_it():
    state, x = variable("state", (4, 4)), variable("x", (4, 4))

    def dispatches(**ports):
        return len(compile_programs({"step": ports}, Target()).programs["step"])

    assert dispatches(state=state + x) == 1
    assert dispatches(state=state.transpose(1, 0) + x) == 2
    assert dispatches(state=state + x, y=-state) == 3
