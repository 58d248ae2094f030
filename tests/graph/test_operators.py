"""One harness for every entry of the operator table."""

import itertools

import numpy as np
import pytest
from graph_cases import BACKWARD, CASES, FLAT
from graph_kit import assert_close, assert_plan_agrees, compiled, exact

from kpcore.errors import InputError
from kpcore.graph.autodiff import gradients
from kpcore.graph.value import OPERATORS, apply, variable

each_operator = pytest.mark.parametrize("op", OPERATORS)


def built(op):
    """Each case's result, inputs, and the result's weighted form, with the arrays of them all."""
    random, made, arrays = np.random.default_rng(list(op.encode())), [], {}

    def given(array):
        name = f"v{len(arrays)}"
        arrays[name] = np.asarray(array, np.float32)
        return variable(name, array.shape)

    for case in CASES[op]:
        inputs = [given(array) for array in case.draw(random)]
        result = apply(op, *inputs, **case.attributes)
        made.append((result, inputs, result * given(random.normal(size=result.shape))))
    return made, arrays


def test_every_operator_has_cases():
    assert {op for op, cases in CASES.items() if cases} == set(OPERATORS)


def test_no_two_operators_share_a_kernel_case():
    coded = [(e.kernel, e.code) for e in OPERATORS.values() if e.kernel != "view"]
    assert len(set(coded)) == len(coded)


@each_operator
def test_the_reference_has_the_rules_shape_and_the_inputs_precision(op):
    made, arrays = built(op)
    for (result, inputs, _), precision in itertools.product(made, (np.float32, np.float64)):
        given = [arrays[item.attributes["name"]].astype(precision) for item in inputs]
        found = OPERATORS[op].reference(*given, **result.attributes)
        assert (found.shape, found.dtype) == (result.shape, precision)


@each_operator
def test_plans_match_float64(op, device):
    made, arrays = built(op)
    assert_plan_agrees([result for result, _, _ in made], arrays, device)


@pytest.mark.parametrize("op", sorted(set(OPERATORS) - BACKWARD))
def test_compiled_gradients_match_float64(op, device, full):
    made, arrays = built(op)
    # Each new kernel costs the driver a compilation, so the short run takes the middle cases.
    chosen = made if full or device == "cpu" or len(made) < 3 else made[1:3]
    slopes = [slope for _, inputs, total in chosen for slope in gradients(total, inputs)]
    assert_plan_agrees(slopes, arrays, device)


@pytest.mark.parametrize("op", sorted(set(OPERATORS) - {"half"} - BACKWARD))
def test_gradients_match_finite_differences(op):
    made, arrays = built(op)
    random, step = np.random.default_rng(0), 1e-7
    for _, inputs, total in made:
        slopes = exact(gradients(total, inputs), arrays)
        for index, (source, slope) in enumerate(zip(inputs, slopes, strict=True)):
            assert slope.shape == source.shape
            if index in FLAT.get(op, ()):
                assert not slope.any()
                continue
            name = source.attributes["name"]
            for direction in random.normal(size=(3, *source.shape)):
                ahead, behind = (
                    exact([total], arrays | {name: np.float64(arrays[name]) + way * direction})[0]
                    for way in (step, -step)
                )
                measured = (ahead - behind).sum() / (2 * step)
                assert (slope * direction).sum() == pytest.approx(measured, rel=1e-5, abs=1e-5)


def test_the_gradient_passes_through_rounding_to_half():
    x = variable("x", (3,))
    (slope,) = exact(gradients(apply("half", x) * [1, 2, 3], [x]), {"x": np.full(3, 0.1)})
    assert slope.tolist() == [1, 2, 3]


EXTREMES = np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 2, -3, 0.5, -2.5, 3.5])


@pytest.mark.parametrize(
    "op",
    [
        *("maximum", "minimum", "greater", "equal", "mask", "relu", "abs", "exp", "tanh"),
        *("sigmoid", "softplus", "floor", "round", "is_nan", "half", "erf", "quotient"),
    ],
)
def test_nans_infinities_and_ties_come_out_as_in_numpy(op, device):
    a, b = variable("a", (len(EXTREMES), 1)), variable("b", (len(EXTREMES),))
    result = apply(op, *[a, b][: len(CASES[op][0].inputs)])
    assert_plan_agrees([result], {"a": EXTREMES[:, None], "b": EXTREMES}, device)


@pytest.mark.parametrize("op", ["sum", "max"])
def test_reductions_keep_nans_and_infinities(op, device):
    rows = np.float32([[-np.inf] * 9, [*range(8), np.nan], [np.nan, *range(8)], [np.inf] * 9])
    assert_plan_agrees([apply(op, variable("x", rows.shape), axes=(1,))], {"x": rows}, device)


def test_powers_of_zero_and_of_negative_numbers(device):
    numbers = EXTREMES[3:]
    result = apply("power", variable("a", (len(numbers), 1)), variable("b", numbers.shape))
    assert_plan_agrees([result], {"a": numbers[:, None], "b": numbers}, device)


def test_quotient_is_rounded_exactly(device):
    a, b = np.float32([*range(1, 200), -2.5, 5]), np.float32([*range(1, 256), 5 / 255])
    result = apply("quotient", variable("a", (len(a), 1)), variable("b", b.shape))
    assert np.array_equal(compiled([result], {"a": a, "b": b}, device)[0], a[:, None] / b)


def test_half_rounds_exactly_as_float16_does(device):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([halves, -ties, np.nextafter(ties, 9e9), np.float32([65519, 65520, -1e9])])
    (found,) = compiled([apply("half", variable("x", x.shape))], {"x": x}, device)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, x.astype(np.float16))


def test_convolution_matches_its_definition():
    made, arrays = built("conv2d")
    for result, inputs, _ in made:
        x, w = (np.float64(arrays[item.attributes["name"]]) for item in inputs)
        settings = {"dilation": (1, 1), "groups": 1, **result.attributes}
        padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in settings["padding"])])
        expected = np.zeros(result.shape)
        for out, *place in np.ndindex(result.shape[1:]):
            rows, columns = (
                at * step + gap * np.arange(length)
                for at, step, gap, length in zip(
                    place, settings["stride"], settings["dilation"], w.shape[2:], strict=True
                )
            )
            first = out // (len(w) // settings["groups"]) * w.shape[1]
            window = padded[:, first : first + w.shape[1], rows[:, None], columns]
            expected[:, out, *place] = (window * w[out]).sum((1, 2, 3))
        assert_close(exact([result], arrays)[0], expected, 1e-12)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("add", [(2, 3), (4,)], {}),
        ("matmul", [(2, 3), (4, 5)], {}),
        ("reshape", [(2, 3)], {"shape": (4, -1)}),
        ("transpose", [(2, 3)], {"axes": (0, 0)}),
        ("expand", [(2, 3)], {"shape": (4, 3)}),
        ("slice", [(2, 3)], {"axis": 1, "start": 2, "stop": 4}),
        ("slice", [(2, 3)], {"axis": 1, "start": 0, "stop": 3, "step": 0}),
        ("concatenate", [(2, 3), (3, 4)], {"axis": 0}),
        ("sum", [(2, 3)], {"axes": (2,)}),
        ("conv2d", [(1, 2, 5, 5), (3, 3, 2, 2)], {"stride": (1, 1), "padding": (0, 0)}),
    ],
)
def test_a_shape_error_names_the_shape(op, shapes, attributes):
    with pytest.raises(InputError) as caught:
        apply(op, *(variable("x", shape) for shape in shapes), **attributes)
    assert str(shapes[0]) in str(caught.value)
