"""Recurrences and scatters at the sizes where their kernels change course."""

from dataclasses import replace

import numpy as np
import pytest
from graph_cases import recurrence
from graph_kit import assert_close, assert_plan_agrees, compiled, exact

from kpcore.compiler.network import scans
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.graph.autodiff import gradients
from kpcore.graph.recurrence import gru, gru_step, lstm
from kpcore.graph.value import apply, variable
from kpcore.runtime import backends
from kpcore.runtime.direct import Direct

GATES = {"gru": 3, "lstm": 4}


def drawn(op, *sizes, resets=False):
    """The operator's inputs, and an array for each."""
    data = recurrence(GATES[op], *sizes, resets).draw(np.random.default_rng(0))
    arrays = dict(zip(["gates", "weight", "bias", "keep", "start"], data, strict=False))
    return [variable(name, array.shape) for name, array in arrays.items()], arrays


def with_gradients(op, inputs):
    states = apply(op, *inputs)
    return [states, *gradients(states * states, inputs[:3])]


def dispatches(outputs, target):
    return compile_inference(outputs, target).programs["predict"]


def scans_of(outputs, **limits):
    target = replace(backends.choose("vulkan", 0.0).target, **limits)
    return [d for d in dispatches(outputs, target) if d.kernel == "network/scan"]


@pytest.mark.parametrize("op", GATES)
def test_the_number_of_scans_does_not_follow_the_length(op):
    for steps in (2, 16, 1000):
        found = dispatches(with_gradients(op, drawn(op, 4, steps, 32)[0]), Target())
        assert sum(d.kernel == "network/scan" for d in found) == 2
        assert len(found) <= 16


@pytest.mark.parametrize("given", [(), ("keep",), ("start",), ("keep", "start")])
def test_a_gru_is_its_steps_one_after_another_for_any_number_of_rows(given):
    (gates, weight, bias, *resets), _ = drawn("gru", 2, 4, 5, resets=True)
    chosen = {value.attributes["name"]: value for value in resets}
    whole = Direct([gru(gates, weight, bias, **{name: chosen[name] for name in given})])
    step = Direct([gru_step(variable("now", (2, 15)), weight, bias, variable("state", (2, 5)))])
    _, arrays = drawn("gru", 7, 4, 5, resets=True)
    state = np.zeros((7, 5), np.float32)
    for time, expected in enumerate(whole.run(arrays)[0].swapaxes(0, 1)):
        state = state * arrays["keep"][:, time, None] if "keep" in given else state
        state = state + arrays["start"][:, time] if "start" in given else state
        (state,) = step.run(arrays | {"now": arrays["gates"][:, time], "state": state})
        assert_close(state, expected)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.slow(when=lambda op: op == "gru")
def test_a_sequence_goes_on_across_dispatches(op, device, monkeypatch):
    monkeypatch.setattr(scans, "MOST_LOOP_TURNS", 15)
    inputs, arrays = drawn(op, 3, 7, 4, resets=op == "gru")
    outputs = with_gradients(op, inputs)
    assert len(scans_of(outputs)) >= 6
    assert_plan_agrees(outputs, arrays, device, runs_shaders=True)


@pytest.mark.parametrize(
    ("op", "sizes", "variant", "limits"),
    [
        ("gru", (5, 3, 40), "wide", {"most_invocations": 256, "fused_bytes": 16}),
        ("gru", (67, 3, 33), None, {}),
        ("lstm", (3, 3, 131), None, {}),
        ("lstm", (2, 2, 821), "spilled", {}),
        ("gru", (2, 2, 1028), "spilled", {}),
        # These two take more turns than Mesa lets one invocation's loops have.
        ("lstm", (1, 20_000, 3), "", {}),
        ("gru", (1, 700, 260), None, {}),
    ],
)
@pytest.mark.slow
def test_wide_and_long_recurrences(op, sizes, variant, limits):
    inputs, arrays = drawn(op, *sizes)
    outputs = with_gradients(op, inputs)
    assert variant is None or {d.variant for d in scans_of(outputs, **limits)} == {variant}
    assert_plan_agrees(outputs, arrays, "vulkan", **limits)


def test_a_weight_that_lies_unaligned(device):
    (gates, weight), arrays = drawn("lstm", 9, 3, 52)
    arrays["weight"] = np.concatenate([[0], arrays["weight"].ravel()])
    moved = apply("slice", variable("weight", (weight.size + 1,)), axis=0, start=1, stop=10817)
    assert_plan_agrees([lstm(gates, moved.reshape(weight.shape))], arrays, device)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("gru", [(2, 3, 8), (2, 6), (6,)]),
        ("gru", [(2, 3, 6), (2, 6), (5,)]),
        ("gru", [(2, 3, 6), (2, 6), (6,), (2, 3)]),
        ("lstm", [(2, 8), (2, 8)]),
    ],
)
def test_a_shape_error_names_the_gates(op, shapes):
    with pytest.raises(InputError) as caught:
        apply(op, *(variable("x", shape) for shape in shapes))
    assert str(shapes[0]) in str(caught.value)


def test_a_scatter_leaves_out_what_names_no_row(device):
    indices = np.float32([2, -1, 0, 3, 2, 0.5, np.nan, np.inf, -0.0])
    values = np.float32([1, np.nan, 2, np.inf, 4, 8, 16, 32, 64])
    out = apply("scatter", variable("v", (9,)), variable("i", (9,)), rows=3)
    assert compiled([out], {"v": values, "i": indices}, device)[0].tolist() == [66, 0, 5]


def test_a_long_scatter_in_which_one_index_takes_most_of_the_list(device, full):
    count, random = 300_000 if full else 5000, np.random.default_rng(0)
    indices = random.integers(count, size=count) * (random.random(count) < 0.1)
    values, expected = random.integers(-9, 10, count), np.zeros(count)
    np.add.at(expected, indices, values)
    out = apply("scatter", variable("v", (count,)), variable("i", (count,)), rows=count)
    (found,) = compiled([out], {"v": values, "i": indices}, device, runs_shaders=True)
    np.testing.assert_array_equal(found, expected)


def test_an_embeddings_gradient_costs_little_more_than_its_table():
    table, indices = variable("table", (50_000, 16)), variable("indices", (64, 32))
    rows = apply("gather", table, indices)
    slopes = gradients(rows * rows, [table])
    assert sum(dispatch.work for dispatch in dispatches(slopes, Target())) < 20 * table.size
    arrays = {"table": np.ones(table.shape), "indices": np.full(indices.shape, 7)}
    (found,) = exact(slopes, arrays)
    assert found[7].tolist() == [2 * indices.size] * 16
    assert np.count_nonzero(found) == 16
