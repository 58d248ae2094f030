"""numpy's quick ways give what the plain references do, and spoil nothing that is still needed."""

import itertools

import numpy as np
import pytest

from kpcore.graph.convolving import convolve
from kpcore.graph.lengths import Lengths, free
from kpcore.graph.value import apply, evaluate, variable
from kpcore.runtime import shortcuts
from kpcore.runtime.direct import Direct


def by_definition(x, w, stride, padding, dilation, groups):
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *((n, n) for n in padding)])
    reach = [(n - 1) * gap + 1 for n, gap in zip(w.shape[2:], dilation, strict=True)]
    size = [(n - r) // step + 1 for n, r, step in zip(x.shape[2:], reach, stride, strict=True)]
    y, filters = np.zeros((len(x), len(w), *size)), w.reshape(groups, -1, w[0].size)
    for i, j in np.ndindex(*size):
        window = x[:, :, i * stride[0] :, j * stride[1] :][:, :, : reach[0], : reach[1]]
        window = window[:, :, :: dilation[0], :: dilation[1]].reshape(len(x), groups, -1)
        y[:, :, i, j] = np.einsum("ngk,gfk->ngf", window, filters).reshape(len(x), -1)
    return y


@pytest.mark.parametrize(
    ("filters", "groups"),
    [((5, 1, 3, 2), 5), ((100, 1, 3, 5), 100), ((10, 1, 3, 3), 5), ((7, 5, 1, 1), 1)],
)
def test_convolutions_in_either_order_of_memory(filters, groups):
    random = np.random.default_rng(0)
    w = random.standard_normal(filters, np.float32)
    for batch, stride, padding, dilation, is_last in itertools.product(
        (1, 2), [(1, 1), (3, 2)], [(0, 0), (2, 1)], [(1, 1), (1, 2)], (False, True)
    ):
        x = random.standard_normal((batch, 7, 10, groups * filters[1]), np.float32)
        x = x.transpose(0, 3, 1, 2) if is_last else x.transpose(0, 3, 1, 2).copy()
        steps = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        found = convolve(x, w, **steps)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, by_definition(x, w, **steps), atol=1e-5)


def test_writing_in_place_spoils_no_view_input_or_output(monkeypatch):
    monkeypatch.setattr(shortcuts, "LARGE_ROW", 1)
    for seed in range(200):
        random = np.random.default_rng(seed)
        values = [variable("x", (2, 6, 6)), variable("row", (2, 1, 6)) * variable("x", (2, 6, 6))]
        for _ in range(10):
            a, b = (values[-1 - n % len(values)] for n in random.geometric(0.5, 2) - 1)
            top = apply("slice", a, axis=1, start=0, stop=1)
            choices = [
                *(a + b, b - a, a * 0.5, top + b, a - a.sum(2), apply("tanh", a)),
                *(a.transpose(0, 2, 1), a.reshape(-1).reshape(2, 6, 6), apply("stop_gradient", a)),
                apply("expand", top, shape=a.shape),
                *(apply("relu", a), apply("minimum", a, -0.3), apply("maximum", a, 0.2)),
            ]
            values.append(choices[random.integers(len(choices))])
        outputs = [values[-1], values[random.integers(len(values))]]
        x = random.standard_normal((2, 6, 6), np.float32)
        x[0, 0, 0] = np.nan
        inputs = {"x": x.copy(), "row": x[:, 1:2].copy()}
        for found, own in zip(Direct(outputs).run(inputs), evaluate(outputs, inputs), strict=True):
            np.testing.assert_allclose(found, own, 1e-4, 1e-4)
        np.testing.assert_array_equal(inputs["x"], x)


@pytest.mark.parametrize("op", ["add", "subtract", "multiply", "quotient", "equal", "mask"])
def test_single_numbers(op):
    numbers = [0, -2.5, 3, np.inf, np.nan]
    outputs = [apply(op, variable("x", ()), other) for other in numbers]
    outputs += [apply(op, other, variable("x", ())).reshape(1, 1) for other in numbers]
    for x in numbers:
        inputs = {"x": np.array(x, np.float32)}
        with np.errstate(all="ignore"):
            expected = evaluate(outputs, inputs)
        for found, own in zip(Direct(outputs).run(inputs), expected, strict=True):
            np.testing.assert_array_equal(found, own, strict=True)


def test_a_graph_for_one_row_takes_many():
    y = apply("exp", variable("w", (1, 64))) + variable("x", (1, 64))
    (found,) = Direct([y]).run({"w": np.zeros((1, 64), "f"), "x": np.ones((3, 64), "f")})
    np.testing.assert_array_equal(found, np.full((3, 64), 2))


def test_a_reshape_with_a_free_length_of_zero():
    length = free("n", 0)
    y = variable("x", (length, 6)).reshape(length, 2, 3)
    (found,) = Direct([y]).run({"x": np.zeros((0, 6), "f")}, Lengths({"n": 0}))
    assert found.shape == (0, 2, 3)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_one_row_times_every_finite_float16_is_exact(size):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    codes = halves[np.isfinite(halves)][None]
    y = variable("x", (1, 1)) @ apply("widen", variable("w", codes.shape), format="float16")
    (found,) = Direct([y]).run({"x": np.float32([[size]]), "w": codes})
    np.testing.assert_array_equal(found, np.float32(size) * codes.astype(np.float32))
