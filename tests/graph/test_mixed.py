"""Mixed precision. If this driver has no cooperative matrices, Debian testing's runs the tests."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from devkit import debian
from graph_cases import STAGED
from graph_kit import (
    assert_plan_agrees,
    compiled,
    convolved_thrice,
    exact,
    halves,
    network,
    resampled,
)
from onnx_kit import loaded, model_of
from support import ROOT

from kpcore import nn
from kpcore.compiler.network import direct, staging, tiles
from kpcore.compiler.network.inference import compile_inference
from kpcore.errors import DivergenceError, InputError
from kpcore.graph.autodiff import gradients
from kpcore.graph.value import apply, variable
from kpcore.runtime import backends

FUSING = {"fused_bytes": 32 << 10, "busy_groups": 8}


@pytest.fixture
def target():
    backend = backends.choose("vulkan", 0).at("mixed")
    if not backend.mixed:
        assert "NEWER_DRIVER" not in os.environ
        pytest.skip("this driver has no cooperative matrices")
    return backend.target


@pytest.mark.timeout(900)
def test_the_rest_pass_on_a_newer_driver(full):
    if backends.choose("vulkan", 0).at("mixed").mixed:
        pytest.skip("they run on this driver")
    shared = debian.PREFIX / "usr/share/vulkan"
    if not (shared / "explicit_layer.d").exists() and not os.environ.get("CI"):
        pytest.skip("needs the driver and the layer that come with Debian testing's Godot")
    driver = str(next(shared.glob("icd.d/lvp_icd*.json")))
    variables = {"VK_DRIVER_FILES": driver, "VK_LAYER_PATH": str(shared / "explicit_layer.d")}
    command = [*debian.with_newer_libraries(sys.executable), "-m", "pytest", "-q", __file__]
    done = subprocess.run(
        [*command, *["--full"] * full, "-k", "not newer_driver"],
        cwd=ROOT,
        env=os.environ | variables | {"NEWER_DRIVER": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def kernels(outputs, target):
    return [step.kernel for step in compile_inference(outputs, target).programs["predict"]]


@pytest.mark.parametrize("tile", range(len(tiles.MIXED_TILES)))
@pytest.mark.slow(when=lambda tile: tile not in (0, 3, 10))
def test_each_tile_sums_float16_operands_in_float32(tile, target, monkeypatch, full):
    """Operands that float16 holds exactly leave only the error of the sums."""
    tiling, random = list(tiles.mixed_tilings(target))[tile], np.random.default_rng(tile)
    monkeypatch.setattr(tiles, "TILINGS", ())
    monkeypatch.setattr(tiles, "mixed_tilings", lambda _: [tiling])
    for turns in range(4) if full else [tile % 4]:
        rows, columns, depth = ((132, 36, 200), (37, 131, 75))[(tile + turns // 2) % 2]
        arrays = {
            "a": halves(random, *(rows, depth)[:: -1 if turns % 2 else 1]),
            "b": halves(random, *(depth, columns)[:: -1 if turns // 2 else 1]),
            "bias": random.normal(size=columns),
        }
        a, b, bias = (variable(name, data.shape) for name, data in arrays.items())
        a, b = a.transpose(1, 0) if turns % 2 else a, b.transpose(1, 0) if turns // 2 else b
        assert "network/product_mixed" in kernels([a @ b + bias], target)
        assert_plan_agrees([a @ b + bias], arrays, "vulkan", 2e-6, precision="mixed")


def test_compressed_weights_keep_mixed_precision(target, monkeypatch):
    monkeypatch.setattr(tiles, "TILINGS", ())
    random = np.random.default_rng(0)
    arrays = {
        "x": halves(random, 70, 40),
        "codes": random.integers(-128, 128, (40, 36)).astype(np.int8),
        "scales": 2.0 ** random.integers(-8, -4, (1, 36)),
    }
    x, codes, scales = (variable(name, data.shape) for name, data in arrays.items())
    outputs = [x @ apply("widen", codes, scales, format="int8", block=(40, 1))]
    assert kernels(outputs, target) == ["network/product_mixed"]
    assert_plan_agrees(outputs, arrays, "vulkan", 2e-6, precision="mixed")


@pytest.fixture
def always_staged(monkeypatch):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)


def test_convolutions_of_float16_copies(target, always_staged, monkeypatch, seeds):
    for seed in seeds(1, 3 * len(STAGED)):
        random = np.random.default_rng(seed)

        def any_choice(layout, target, random=random):
            found = list(staging.choices(layout, target))
            return found[random.integers(len(found))]

        monkeypatch.setattr(staging, "choose", any_choice)
        outputs, arrays = convolved_thrice(*STAGED[seed % len(STAGED)], random)
        wanted = {"network/product_staged", "network/product_filters_mixed"}
        assert wanted <= set(kernels(outputs, replace(target, trains=True)))
        assert_plan_agrees(outputs, arrays, "vulkan", 1e-5, precision="mixed", trains=True)


@pytest.mark.parametrize("case", range(len(STAGED)))
@pytest.mark.slow(when=lambda case: case)
def test_a_nan_in_a_copy_reaches_only_the_outputs_that_depend_on_it(case, target, always_staged):
    outputs, arrays = convolved_thrice(*STAGED[case])
    arrays["x"][0, 0, *(side // 2 for side in arrays["x"].shape[2:])] = np.nan
    assert_plan_agrees(outputs[:1], arrays, "vulkan", 1e-5, precision="mixed")


def test_the_copies_resample_images_and_widen_filters(target, always_staged):
    y, arrays = resampled()
    filters = apply("widen", y.inputs[1], format="float16")
    y = apply("conv2d", y.inputs[0], filters, **y.attributes)
    assert len(kernels([y], target)) == 3
    arrays["w"] = arrays["w"].astype(np.float16)
    assert_plan_agrees([y], arrays, "vulkan", 2e-6, precision="mixed")


def test_a_convolution_and_its_gradients(target, monkeypatch):
    monkeypatch.setattr(tiles, "TILINGS", ())
    monkeypatch.setattr(direct, "choices", lambda *_: ())
    monkeypatch.setattr(staging, "layout_for", lambda *_: None)
    random, shapes = np.random.default_rng(0), {"x": (3, 6, 9, 8), "w": (10, 3, 3, 2)}
    x, w = (variable(name, shape) for name, shape in shapes.items())
    y = apply("conv2d", x, w, stride=(2, 1), padding=(1, 0), groups=2)
    arrays = {name: halves(random, *shape) for name, shape in (shapes | {"g": y.shape}).items()}
    outputs = [y, *gradients((y * variable("g", y.shape)).sum(), [x, w])]
    assert kernels(outputs, target).count("network/product_mixed") == 3
    assert_plan_agrees(outputs, arrays, "vulkan", 2e-6, precision="mixed")


@pytest.mark.parametrize(
    ("rows", "widths", "loss"),
    [
        (300, (20, 10), "mse"),
        (8200, (64, 64, 64, 8), "mse"),
        (77, (3, 49, 1), "bce"),
        (21, (20, 100, 10), "cross_entropy"),
    ],
)
@pytest.mark.slow(when=lambda widths: len(widths) > 2)
def test_a_fused_step_is_as_near_float64_as_its_operands_allow(rows, widths, loss, target):
    outputs, arrays = network(rows, widths, loss)
    assert kernels(outputs, replace(target, **FUSING)).count("network/rows_mixed") == 1
    found = compiled(outputs, arrays, "vulkan", "mixed", **FUSING)
    pairs = zip(found, exact(outputs, arrays), strict=True)
    errors = [np.linalg.norm(own - true) / np.linalg.norm(true) for own, true in pairs]
    assert 2e-5 < max(errors) < 3e-3


@pytest.mark.slow
def test_random_networks(target):
    for seed in range(8):
        random = np.random.default_rng(seed)
        widths = random.choice([1, 2, 5, 8, 17, 48, 64, 100], random.integers(2, 5)).tolist()
        outputs, arrays = network(int(random.choice([2, 17, 100, 1000])), widths, seed=seed)
        limits = {"fused_bytes": 32 << 10, "busy_groups": 4 << 4 * (seed % 3)}
        assert_plan_agrees(outputs, arrays, "vulkan", 5e-3, precision="mixed", **limits)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("name", ["a", "b"])
def test_tanh_does_not_hide_an_operand_beyond_float16(name, fused, target, monkeypatch):
    monkeypatch.setattr(tiles, "TILINGS", ())
    a, b, c = variable("a", (16, 8)), variable("b", (8, 8)), variable("c", (8, 8))
    arrays = {value.attributes["name"]: np.full(value.shape, 1e-5) for value in (a, b, c)}
    arrays[name][0, 0] = 7e4
    outputs, limits = [apply("tanh", a @ b) @ c], FUSING if fused else {"fused_bytes": 0}
    assert ("network/rows_mixed" in kernels(outputs, replace(target, **limits))) == fused
    (found,) = compiled(outputs, arrays, "vulkan", "mixed", **limits)
    assert np.isnan(found[0]).all()


def test_the_gradient_of_a_maximum_finds_its_source(target):
    shapes = {"x": (16, 8), "w": (8, 8), "v": (1, 8)}
    x, w, v = (variable(name, shape) for name, shape in shapes.items())
    outputs = gradients(apply("tanh", apply("max", x @ w, axes=(1,)) @ v).sum(), [w, v])
    random = np.random.default_rng(0)
    arrays = {name: halves(random, *shape) / 4 for name, shape in shapes.items()}
    assert_plan_agrees(outputs, arrays, "vulkan", 5e-3, precision="mixed", **FUSING)


def trained(device, precision, x, y, rate):
    model = nn.mlp([16, 32, 4], "tanh", device=device, precision=precision)
    before = model.get_weights()["linear_1.weight"]
    nn.Trainer(model, "mse", nn.SGD(rate), batch_size=len(x) - 1).fit(x, y, 3)
    return model, model.get_weights()["linear_1.weight"] - before


@pytest.mark.slow
def test_steps_too_small_for_float16_still_move_the_weights(target, restrict):
    """Errors of 0.01 over 2,047 rows would vanish too, if the mean were taken first."""
    restrict(**FUSING)
    random = np.random.default_rng(0)
    x = halves(random, 2048, 16)
    y = nn.mlp([16, 32, 4], "tanh", device="cpu").predict(x) + 0.01 * x[:, :4]
    model, moved = trained("vulkan", "mixed", x, y, 0.002)
    expected = trained("cpu", "float32", x, y, 0.002)[1]
    assert "uses mixed precision" in model.device_reason_
    assert np.median(np.abs(expected)) < 2e-5
    assert np.linalg.norm(moved - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.slow
def test_predicting_follows_the_setting_and_says_what_overflowed(target, restrict):
    restrict(**FUSING)
    model, x = nn.mlp([16, 32, 4], device="vulkan"), halves(np.random.default_rng(0), 64, 16)
    plain = model.predict(x)
    model.precision = "mixed"
    assert 1e-6 < np.abs(model.predict(x) - plain).max() < 5e-3
    with pytest.raises(InputError, match="65,504"):
        model.predict(1e6 * x)
    with pytest.raises(DivergenceError, match="65,504"):
        nn.Trainer(model, "mse", normalize=False).fit(1e6 * x, plain)
    model.precision = "float32"
    np.testing.assert_array_equal(model.predict(x), plain)


def test_an_imported_model_says_what_overflowed(target, monkeypatch):
    monkeypatch.setattr(tiles, "TILINGS", ())
    w = halves(np.random.default_rng(0), 16, 16)
    model = loaded(model_of("(float[16, 16] x) => (float[16, 16] y) { y = MatMul(x, w) }", w=w))
    model.device, model.precision = "vulkan", "mixed"
    np.testing.assert_allclose(model.run({"x": w})["y"], w @ w, atol=1e-4)
    with pytest.raises(InputError, match="65,504"):
        model.run({"x": 1e6 * w})


def test_a_device_without_the_means_uses_float32_and_says_so():
    x = np.ones((2, 3), np.float32)
    model = nn.mlp([3, 2], device="cpu", precision="mixed")
    np.testing.assert_array_equal(model.predict(x), nn.mlp([3, 2], device="cpu").predict(x))
    assert "so uses float32" in model.device_reason_
    with pytest.raises(InputError, match="precision"):
        model.precision = "float8"
