"""Runs graphs through compiled plans, and checks them against float64."""

import itertools
from dataclasses import replace

import numpy as np

from kpcore.compiler.network.inference import compile_inference, output_port
from kpcore.graph.autodiff import gradients
from kpcore.graph.losses import LOSSES
from kpcore.graph.value import apply, evaluate, variable
from kpcore.graph.weights import FORMATS, block_counts
from kpcore.runtime import backends
from kpcore.runtime.session import Session


def compiled(outputs, arrays, device, precision="float32", **limits):
    """The outputs from a plan, which runs twice so that it meets its own leftovers."""
    backend = backends.choose(device, 0.0).at(precision)
    assert backend.id.startswith(device)
    plan = compile_inference(outputs, replace(backend.target, **limits))
    session, ports = Session(plan, backend), list(map(output_port, range(len(outputs))))
    session.write({name: arrays[name] for name in plan.ports if name not in ports})
    session.run("predict", 2)
    found = session.read(*ports)
    return [found[port].reshape(value.shape) for port, value in zip(ports, outputs, strict=True)]


def network(rows, widths, loss="mse", activation="tanh", seed=0):
    """The output, the loss and the gradients, and an array for each variable."""
    random, arrays = np.random.default_rng(seed), {}

    def fresh(*shape, scale=1.0):
        arrays[f"v{len(arrays)}"] = random.normal(0, scale, shape).astype(np.float32)
        return variable(f"v{len(arrays) - 1}", shape)

    y, parameters = fresh(rows, widths[0]), []
    for index, (wide, narrow) in enumerate(itertools.pairwise(widths)):
        parameters += [fresh(wide, narrow, scale=wide**-0.5), fresh(narrow)]
        y = (apply(activation, y) if index else y) @ parameters[-2] + parameters[-1]
    targets = fresh(rows, widths[-1])
    if loss == "cross_entropy":
        arrays["labels"] = random.integers(widths[-1], size=(rows, 1))
        targets = variable("labels", (rows, 1))
    total = (LOSSES[loss](y, targets) * fresh(rows, 1)).sum()
    return [y, total, *gradients(total, parameters)], arrays


class Maker:
    """Makes variables, and keeps a random array for each."""

    def __init__(self, seed=0):
        self.random, self.arrays = np.random.default_rng(seed), {}

    def given(self, array, dtype="float32"):
        self.arrays[name := f"v{len(self.arrays)}"] = np.asarray(array).astype(dtype)
        return variable(name, np.shape(array))

    def normal(self, *shape):
        return self.given(self.random.normal(size=shape))

    def weights(self, format, shape, block=(1, 8), has_zeros=True):
        _, dtype, packed = FORMATS[format]
        if format.startswith("float"):
            return apply("widen", self.given(self.random.normal(size=shape), dtype), format=format)
        codes = self.random.integers(256, size=(*shape[:-1], shape[-1] // packed))
        counts = block_counts(shape, block)
        factors = [self.given(self.random.normal(0, 0.01 * packed**4, counts))]
        if has_zeros:
            zeros = self.given(self.random.integers(16, size=counts), "uint8")
            factors.append(apply("widen", zeros, format="uint8"))
        return apply("widen", self.given(codes, dtype), *factors, format=format, block=block)


def halves(random, *shape):
    """Numbers that float16 holds exactly."""
    return random.normal(size=shape).astype(np.float16).astype(np.float32)


def convolved_thrice(images, filters, steps, random=None):
    """A convolution with a bias and its two gradients, and an array for each variable."""
    x, w = variable("x", images), variable("w", filters)
    y = apply("conv2d", x, w, **steps)
    g, bias = variable("g", y.shape), variable("bias", (filters[0], 1, 1))
    random = random or np.random.default_rng(0)
    arrays = {own.attributes["name"]: halves(random, *own.shape) for own in (x, w, g, bias)}
    slopes = [
        apply("conv2d_images", g, w, size=images[2:], **steps),
        apply("conv2d_filters", g, x, size=filters[2:], **steps),
    ]
    return [y + bias, *slopes], arrays


def resampled():
    """A convolution after a ReLU, upsampling, and reflection padding as ONNX's is lowered."""
    x, w = variable("x", (2, 5, 4, 3)), variable("w", (6, 5, 3, 3))
    pixels = apply("relu", x).reshape(2, 5, 4, 1, 3, 1)
    y = apply("expand", pixels, shape=(2, 5, 4, 2, 3, 3))
    for shape, ends in (((10, 8, 9), (1, 2)), ((110, 9, 1), (2, 1))):
        places = np.pad(np.arange(shape[1]), ends, "reflect")
        y = apply("gather", y.reshape(*shape).transpose(1, 0, 2), places).transpose(1, 0, 2)
    random = np.random.default_rng(0)
    arrays = {"x": halves(random, *x.shape), "w": halves(random, *w.shape)}
    return apply("conv2d", y.reshape(2, 5, 11, 12), w, stride=(1, 1), padding=(1, 0)), arrays


def exact(outputs, arrays):
    with np.errstate(all="ignore"):
        return evaluate(outputs, {name: np.float64(data) for name, data in arrays.items()})


def assert_close(found, expected, tolerance=2e-5, note=""):
    """Within `tolerance` of the largest finite number expected, or of 1."""
    assert found.shape == expected.shape, note
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=note)


def assert_plan_agrees(outputs, arrays, device, tolerance=2e-5, **limits):
    found = compiled(outputs, arrays, device, **limits)
    for index, pair in enumerate(zip(found, exact(outputs, arrays), strict=True)):
        assert_close(*pair, tolerance, f"output {index}, {outputs[index]}, on {device}")
