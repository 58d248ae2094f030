"""Which output a prediction is, and integers that a float cannot hold."""

import numpy as np
import pytest
from onnx_kit import loaded, model_of
from support import reopened

from kpcore.errors import InputError
from kpcore.nn import feeds

LARGE = 123456789
EXCESS = """(int64[n, 1] x) => (float[n, 1] y) <int64[1] base = {123456780}>
    { less = Sub(x, base) y = Cast<to = 1>(less) }"""
SAME = """(int64[1, 2] x) => (float[1, 1] y)
    { a, b = Split<axis = 1>(x) same = Equal(a, b) y = Cast<to = 1>(same) }"""


@pytest.mark.parametrize(
    "first",
    [
        "first = Identity(three)",
        "shape = Shape<end = 1>(x) first = Cast<to = 1>(shape)",
        "first = CastLike(three, x)",
    ],
)
def test_the_prediction_is_the_first_output_that_depends_on_the_rows(first, device):
    graph = f"""(float[n, 2] x) => (float[1] first, float[n, 1] y)
        <float[2, 1] w = {{-0.25, -0.25}}, float[1] three = {{3}}> {{ {first} y = MatMul(x, w) }}"""
    model = reopened(loaded(model_of(graph)), device)
    assert model.predict([[1, 1], [-1, -1]]).tolist() == [[-0.5], [0.5]]
    assert list(model.run({"x": [[1, 1]]})) == ["first", "y"]


def test_large_integers_reach_the_model_exactly_or_are_refused(device):
    model = loaded(model_of(EXCESS), device)
    assert model.predict([[LARGE]]).tolist() == [[9]]
    assert model.predict(np.float64([[LARGE]])).tolist() == [[9]]
    for rounded in (np.float32([[LARGE]]), [[1.0], [2**59 + 1]]):
        with pytest.raises(InputError, match="may have been rounded"):
            model.run({"x": rounded})


def test_a_fixed_batch_does_not_take_two_large_integers_for_the_same(device):
    model = loaded(model_of(SAME), device)
    assert model.predict([[5, 5], [5, 6]]).tolist() == [[1], [0]]
    assert model.run({"x": [[LARGE, LARGE + 1]]})["y"].tolist() == [[0]]
    with pytest.raises(InputError, match="row 1"):
        model.predict([[5, 5], [LARGE, LARGE + 1]])


def test_an_integer_output_is_not_rounded_to_make_a_prediction():
    assert feeds.as_prediction(np.int64([2**24 - 1])).tolist() == [2**24 - 1]
    with pytest.raises(InputError, match=r"Call run\(\)"):
        feeds.as_prediction(np.int64([LARGE]))
