"""Seeded random graphs: whatever the compiler fuses, shares or reuses, the numbers stay."""

import math

import numpy as np
import pytest
from graph_kit import assert_close, assert_plan_agrees, exact

from kpcore.graph.autodiff import gradients
from kpcore.graph.batching import stacked
from kpcore.graph.value import apply, constant, variable

LENGTHS = (1, 1, 2, 3, 4, 5, 6, 17, 33)
MOST_ELEMENTS = 4000


class Builder:
    """Each move takes a value and makes another. They are smooth, so rounding stays small."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.arrays, self.variables, self.values = {}, [], []

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def fresh(self, *shape):
        data = self.random.normal(size=shape).astype(np.float32)
        if self.variables and self.random.random() < 0.25:
            return constant(data)
        name = f"v{len(self.arrays)}"
        self.arrays[name] = data
        self.variables.append(variable(name, shape))
        return self.variables[-1]

    def axis(self, x):
        return int(self.random.integers(len(x.shape)))

    def partner(self, x):
        """An earlier value of the same shape, a number, or something new that broadcasts."""
        kind = self.random.random()
        if kind < 0.5:
            return self.pick([x, *(value for value in self.values if value.shape == x.shape)])
        if kind < 0.65:
            return float(self.random.normal())
        shape = [self.pick((n, n, 1)) for n in x.shape]
        return self.fresh(*shape[self.axis(x) :])

    def unary(self, x):
        return apply(self.pick(["tanh", "sigmoid", "sin", "softplus", "erf"]), x)

    def binary(self, x):
        pair = [x, self.partner(x)][:: self.pick((1, -1))]
        op = self.pick(["add", "subtract", "multiply", "maximum"])
        return apply(op, *pair) if op != "multiply" else apply("tanh", apply(op, *pair))

    def chain(self, x):
        for _ in range(self.random.integers(5, 14)):
            x = self.binary(x) * 0.7
        return x

    def transpose(self, x):
        return x.transpose(*self.random.permutation(len(x.shape)).tolist())

    def reshape(self, x):
        left, shape = x.size, []
        for _ in range(self.random.integers(4)):
            shape.append(self.pick([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        return x.reshape(*shape, -1)

    def expand(self, x):
        axis = self.axis(x)
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        return apply("expand", x.reshape(*shape), shape=tuple(3 if n == 1 else n for n in shape))

    def slice(self, x):
        axis = self.axis(x)
        start = int(self.random.integers(x.shape[axis] // 2 + 1))
        stop = int(self.random.integers(start, x.shape[axis])) + 1
        return apply("slice", x, axis=axis, start=start, stop=stop, step=self.pick((1, 1, 2, 3)))

    def concatenate(self, x):
        axis = self.axis(x)
        other = self.fresh(*x.shape[:axis], self.pick((1, 3)), *x.shape[axis + 1 :])
        return apply("concatenate", x, other, self.pick([x, self.unary(x)]), axis=axis)

    def reduce(self, x):
        axes = tuple({self.axis(x), self.axis(x)})
        return self.pick([x.mean(*axes), apply("max", x, axes=axes)])

    def gather(self, x):
        return apply("gather", x, self.random.integers(x.shape[0], size=self.pick(LENGTHS[:7])))

    def matmul(self, x):
        x = x.reshape(-1, x.shape[-1])
        depth, width = x.shape[1], self.pick(LENGTHS)
        others = [self.fresh(depth, width), self.fresh(width, depth).transpose(1, 0)]
        other = self.pick([*others, x.transpose(1, 0)])
        return apply("tanh", (x @ other) * (1 / depth) + self.fresh(other.shape[1]))

    def dense(self, x):
        x = x.reshape(-1, x.shape[-1])
        for _ in range(self.random.integers(1, 4)):
            width = self.pick(LENGTHS)
            weight = self.fresh(width, x.shape[1]).transpose(1, 0)
            x = apply(self.pick(["tanh", "sigmoid"]), x @ weight + self.fresh(width))
        return x

    def convolve(self, x):
        shape = (1, 1, 1, *x.shape)[-3:]
        w = self.fresh(self.pick((1, 2, 5)), shape[0], self.pick((1, 3)), self.pick((1, 2)))
        stride = (self.pick((1, 2)), self.pick((1, 2)))
        y = apply("conv2d", x.reshape(-1, *shape), w, stride=stride, padding=(1, 1))
        return y * (1 / math.sqrt(w.size))

    def graph(self, moves):
        names = ["unary", "binary", "binary", "chain", "transpose", "transpose", "reshape"]
        names += ["expand", "slice", "concatenate", "reduce", "gather", "matmul", "dense"]
        self.values.append(self.fresh(*(self.pick(LENGTHS[:8]) for _ in range(3))))
        while len(self.values) <= moves:
            x = self.values[-1] if self.random.random() < 0.7 else self.pick(self.values)
            y = getattr(self, self.pick([*names, "convolve"]))(x)
            if y.size <= MOST_ELEMENTS and len(y.shape) <= 6:
                self.values.append(y)
        # An output may be an input, be listed twice, or feed another output.
        return [self.values[-1], *(self.pick(self.values) for _ in range(3))]


def seeds_of(part, device, full):
    count = {"cpu": (25, 300), "vulkan": (2, 10)}[device][full]
    return range(part * 1000, part * 1000 + count)


@pytest.mark.parametrize("part", range(4))
def test_plans_of_random_graphs_match_evaluate(part, device, full):
    for seed in seeds_of(part, device, full):
        print("seed", seed)
        builder = Builder(seed)
        outputs = builder.graph(14)
        # A device that is hard to keep busy gets other tiles and splits.
        assert_plan_agrees(outputs, builder.arrays, device, 1e-4, busy_groups=1 << 3 * part)


@pytest.mark.parametrize("part", range(4, 6))
def test_plans_of_their_gradients_match_evaluate(part, device, full):
    for seed in seeds_of(part, device, full):
        print("seed", seed)
        builder = Builder(seed)
        total = sum(apply("sin", value).sum().reshape(1) for value in builder.graph(8))
        outputs = [total, *gradients(total, builder.variables[:6])]
        assert_plan_agrees(outputs, builder.arrays, device, 2e-4)


def test_stacking_a_random_graph_gives_each_rows_own_result(full):
    for seed in range(1500 if full else 150):
        builder = Builder(seed)
        y, x = builder.graph(10)[0], builder.variables[0]
        rows = builder.random.normal(size=(3, *x.shape))
        many = stacked(y, {x: variable("v0", (2, *x.shape))})
        (found,) = exact([many], builder.arrays | {"v0": rows})
        each = [exact([y], builder.arrays | {"v0": row})[0] for row in rows]
        assert_close(found, np.array(each), 1e-9, f"seed {seed}")


def test_a_chain_longer_than_any_kernel_takes(device):
    builder = Builder(0)
    x = builder.fresh(5, 7)
    for _ in range(1500 if device == "cpu" else 60):
        x = apply("sin", x) * 0.5 + builder.fresh(7)
    assert_plan_agrees([x], builder.arrays, device)


def test_a_value_that_doubles_its_uses_at_each_step_is_compiled_once(device):
    """Following every use would take 2**60 steps."""
    builder = Builder(0)
    x = builder.fresh(9)
    for _ in range(60):
        x = (x + x) * 0.5
    assert_plan_agrees([x], builder.arrays, device)
