"""The cases of each operator: shapes of one element, primes, and sizes just past a tile."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    inputs: tuple
    """A shape stands for normal numbers. A function draws an array from a generator."""
    attributes: dict

    def draw(self, random):
        drawn = (
            item(random) if callable(item) else random.normal(size=item) for item in self.inputs
        )
        return [np.asarray(array, np.float32) for array in drawn]


def case(*inputs, **attributes):
    return Case(inputs, attributes)


def uniform(low, high, *shape):
    return lambda random: random.uniform(low, high, shape)


def whole(low, high, *shape):
    return lambda random: random.integers(low, high, shape)


def unary(low=-4.0, high=4.0):
    return [case(uniform(low, high, *shape)) for shape in [(), (129,), (3, 1, 7)]]


BROADCASTS = [
    ((), ()),
    ((131,), (131,)),
    ((5, 1, 3), (7, 1)),
    ((), (2, 3)),
    ((2, 1, 3, 1, 2, 1, 2, 1), (2, 1, 2, 1, 3, 1, 2)),
]
BINARY = [case(a, b) for a, b in BROADCASTS]
REDUCTIONS = [
    case((1,), axes=(0,)),
    case((7, 131), axes=(1,)),
    case((131, 7), axes=(0,)),
    case((3, 5, 2, 7), axes=(0, 2)),
    case((3, 5, 2), axes=(2, 0, 1)),
    case((3, 1, 4), axes=(1,)),
    case((2, 20_011), axes=(1,)),
    case((4099, 3), axes=(0,)),
]
# Images, filters, and the attributes.
PLAIN = {"stride": (1, 1), "padding": (0, 0)}
CONVOLUTIONS = [
    ((1, 1, 1, 1), (1, 1, 1, 1), {"stride": (1, 1), "padding": (0, 0)}),
    ((2, 3, 7, 5), (5, 3, 3, 3), {"stride": (1, 1), "padding": (1, 1)}),
    ((3, 2, 8, 9), (3, 2, 2, 3), {"stride": (3, 2), "padding": (0, 2)}),
    ((2, 17, 6, 7), (35, 17, 1, 1), {"stride": (2, 1), "padding": (0, 0)}),
    ((5, 1, 19, 19), (4, 1, 5, 4), {"stride": (1, 1), "padding": (4, 0)}),
    ((2, 4, 9, 8), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
    ((2, 3, 8, 8), (3, 1, 2, 2), {**PLAIN, "dilation": (2, 4), "groups": 3}),
    ((3, 4, 6, 6), (8, 4, 3, 3), PLAIN),
]
# For the kernels that first copy images and filters into a layout of their own.
STAGED = [
    ((2, 3, 13, 14), (20, 3, 3, 5), {"stride": (2, 2), "padding": (1, 2)}),
    ((2, 19, 9, 8), (5, 19, 3, 2), {"stride": (1, 1), "padding": (1, 2), "dilation": (2, 3)}),
    ((3, 3, 21, 22), (9, 3, 8, 8), {"stride": (4, 4), "padding": (0, 0)}),
    ((1, 3, 12, 13), (33, 3, 9, 9), PLAIN),
    *(case for case in CONVOLUTIONS if "groups" not in case[2]),
]


def convolved(x, w, attributes):
    steps = attributes["stride"], attributes["padding"], attributes.get("dilation", (1, 1))
    size = (
        (n + 2 * pad - gap * (k - 1) - 1) // step + 1
        for n, k, step, pad, gap in zip(x[2:], w[2:], *steps, strict=True)
    )
    return x[0], w[0], *size


def recurrence(gates, batch, steps, size, resets=False):
    inputs = [(batch, steps, gates * size), uniform(-(size**-0.5), size**-0.5, size, gates * size)]
    inputs += [(gates * size,)] * (gates == 3)
    return case(*inputs, *[whole(0, 2, batch, steps), (batch, steps, size)] * resets)


def backward(forward, size):
    return case((*forward.inputs[0][:2], size), *forward.inputs)


SEQUENCES = [(1, 1, 1), (5, 4, 7), (9, 3, 52)]
GRUS = [recurrence(3, *sizes, resets=index == 2) for index, sizes in enumerate(SEQUENCES)]
LSTMS = [recurrence(4, *sizes) for sizes in SEQUENCES]

CASES = {
    **dict.fromkeys(["add", "subtract", "multiply", "maximum", "minimum", "greater"], BINARY),
    **{name: unary() for name in ["exp", "abs", "relu", "floor", "round", "is_nan", "half"]},
    **{name: unary() + unary(-90, 90) for name in ["sin", "cos", "atan"]},
    **{name: unary() + unary(-200, 200) for name in ["tanh", "sigmoid", "softplus", "erf"]},
    **{name: unary(0.01, 50) for name in ["log", "sqrt"]},
    **{
        name: [case(a, uniform(0.3, 3, *b)) for a, b in BROADCASTS]
        for name in ["divide", "quotient"]
    },
    "power": [case(uniform(0.2, 3, *a), b) for a, b in BROADCASTS],
    "equal": [case(whole(0, 3, *a), whole(0, 3, *b)) for a, b in BROADCASTS],
    "mask": [case(a, whole(-1, 2, *b)) for a, b in BROADCASTS],
    "noise": [case((5, 1), whole(0, 1000, 37))],
    "stop_gradient": [case((3, 5))],
    "dropout": [case((3, 5), rate=0.5)],
    "reshape": [
        case((), shape=(1, 1)),
        case((6, 35), shape=(-1, 7, 3)),
        case((1, 1), shape=()),
    ],
    "transpose": [
        case((33, 5), axes=(1, 0)),
        case((2, 3, 1, 5), axes=(2, 3, 0, 1)),
        case((2, 3, 2, 1, 2, 3, 2, 2), axes=(7, 5, 3, 1, 6, 4, 2, 0)),
    ],
    "expand": [case((1,), shape=(131,)), case((3, 1, 5, 1), shape=(-1, 4, 5, 2))],
    "slice": [
        case((131,), axis=0, start=130, stop=131),
        case((3, 7, 5), axis=1, start=2, stop=6),
        case((3, 7, 5), axis=2, start=0, stop=5),
        case((3, 11, 2), axis=1, start=1, stop=11, step=3),
        case((4, 9), axis=1, start=0, stop=8, step=2),
        case((4, 9), axis=0, start=1, stop=3, step=5),
    ],
    "concatenate": [
        case((3,), axis=0),
        case((1, 5), (130, 5), axis=0),
        case((3, 1, 2), (3, 4, 2), (3, 2, 2), axis=1),
        case((7, 3), (7, 1), axis=1),
    ],
    "gather": [
        case((1,), whole(0, 1)),
        case((7, 3), whole(0, 7, 131)),
        case((5, 2, 3), whole(0, 5, 4, 3)),
    ],
    "scatter": [
        case((1,), whole(0, 1, 1), rows=1),
        case((37, 3), whole(-2, 9, 37), rows=7),
        case((4099,), whole(0, 3, 4099), rows=4),
        case((300, 2, 3), whole(0, 131, 300), rows=131),
    ],
    "widen": [
        case(lambda random: np.float16(random.normal(size=(7, 9))), format="float16"),
        case(whole(-128, 128, 5, 70), (5, 3), format="int8", block=(1, 32)),
        case(whole(0, 256, 7, 2, 5), (3, 2), (3, 2), format="uint8", block=(3, 5)),
        case(whole(0, 256, 3, 33), (3, 5), (1,), format="uint4", block=(1, 16)),
        case(whole(-128, 128, 131), (), (), format="int8"),
    ],
    "gru": GRUS,
    "lstm": LSTMS,
    "gru_backward": [backward(own, own.inputs[0][2] // 3) for own in GRUS[1:]],
    "lstm_backward": [backward(own, own.inputs[0][2] // 4) for own in LSTMS[1:]],
    "sum": REDUCTIONS,
    "max": REDUCTIONS,
    "matmul": [
        case((1, 1), (1, 1)),
        case((1, 37), (37, 5)),
        case((33, 17), (17, 1)),
        case((65, 3), (3, 67)),
        case((3, 4999), (4999, 5)),
        case((259, 35), (35, 261)),
        case((68, 40), (40, 132)),
        case((3, 5, 7), (3, 7, 9)),
        case((2, 8, 12), (2, 12, 4)),
    ],
    "conv2d": [case(x, w, **rest) for x, w, rest in CONVOLUTIONS],
    "conv2d_images": [
        case(convolved(x, w, rest), w, size=x[2:], **rest) for x, w, rest in CONVOLUTIONS
    ],
    "conv2d_filters": [
        case(convolved(x, w, rest), x, size=w[2:], **rest) for x, w, rest in CONVOLUTIONS
    ],
}

# The inputs in which an operator has no slope to measure, and so must give a gradient of zero.
FLAT = {
    **dict.fromkeys(["greater", "equal", "noise"], (0, 1)),
    **dict.fromkeys(["floor", "round", "is_nan", "stop_gradient"], (0,)),
    **dict.fromkeys(["mask", "gather", "scatter"], (1,)),
    "widen": (0, 1, 2),
}
# These are gradients, and have none of their own.
BACKWARD = {"gru_backward", "lstm_backward"}
