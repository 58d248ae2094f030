"""Each way of running a convolution, and what is folded into one, against float64."""

from dataclasses import replace

import numpy as np
import pytest
from faults.plans import assert_in_bounds
from graph_cases import CONVOLUTIONS, PLAIN, STAGED
from graph_kit import assert_plan_agrees, convolved_thrice, resampled
from onnx_kit import assert_matches, loaded, normal, stylizing

from kpcore import nn
from kpcore.compiler.network import direct, staging, tiles
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.network.kernels import LARGE_MAP
from kpcore.compiler.target import Target
from kpcore.graph.value import apply, variable
from kpcore.runtime import backends


def kernels(outputs, **limits):
    target = replace(backends.choose("vulkan", 0).target, **limits)
    assert_in_bounds(plan := compile_inference(outputs, target), target)
    return [dispatch.kernel.removeprefix("network/") for dispatch in plan.programs["predict"]]


@pytest.fixture
def never_staged(monkeypatch):
    monkeypatch.setattr(staging, "layout_for", lambda *_: None)


def test_each_block_of_the_direct_kernel(never_staged, monkeypatch, seeds):
    every = direct.choices
    monkeypatch.setattr(tiles, "TILINGS", ())
    for seed in seeds(1, 40):
        random = np.random.default_rng(seed)

        def one(product, random=random):
            found = list(every(product))
            return [found[random.integers(len(found))]]

        monkeypatch.setattr(direct, "choices", one)
        outputs, arrays = convolved_thrice(*CONVOLUTIONS[(3 + 2 * seed + seed // 4) % 8], random)
        assert kernels(outputs[:2]) == ["product_direct"] * 2
        assert_plan_agrees(outputs[:2], arrays, "vulkan")


def test_the_tiled_kernel_takes_every_kind_too(never_staged, monkeypatch, full):
    monkeypatch.setattr(direct, "choices", lambda *_: ())
    for case in CONVOLUTIONS if full else CONVOLUTIONS[5:6]:
        outputs, arrays = convolved_thrice(*case)
        assert kernels(outputs[:2]) == ["product"] * 2
        assert_plan_agrees(outputs[:2], arrays, "vulkan")


def test_filters_of_one_pixel_read_images_in_quads(never_staged, monkeypatch):
    monkeypatch.setattr(direct, "choices", lambda *_: ())
    outputs, arrays = convolved_thrice((3, 10, 6, 2), (6, 5, 1, 1), {**PLAIN, "groups": 2})
    assert_plan_agrees(outputs[:1], arrays, "vulkan")


def test_a_depthwise_convolution_takes_the_direct_kernel():
    steps = {"stride": (2, 2), "padding": (1, 1), "groups": 24}
    outputs, arrays = convolved_thrice((2, 24, 15, 14), (24, 1, 3, 3), steps)
    assert kernels(outputs[:1]) == ["product_direct"]
    assert_plan_agrees(outputs[:1], arrays, "vulkan")


def test_convolutions_of_copies(device, monkeypatch, seeds):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)
    cases = [
        case for case in STAGED if case[1][2:] != (1, 1) and case[2]["stride"][0] <= case[1][2]
    ]
    for seed in seeds(len(cases) if device == "cpu" else 2, 3 * len(cases)):
        random = np.random.default_rng(seed)

        def any_choice(layout, target, random=random):
            found = list(staging.choices(layout, target))
            return found[random.integers(len(found))]

        monkeypatch.setattr(staging, "choose", any_choice)
        outputs, arrays = convolved_thrice(*cases[seed % len(cases)], random)
        found = kernels(outputs, trains=True)
        assert found.count("product_staged") == 2
        assert_plan_agrees(outputs, arrays, device, runs_shaders=True, trains=True)


@pytest.mark.parametrize("case", range(len(STAGED)))
@pytest.mark.slow(when=lambda case, device: device != "cpu" and case > 1)
def test_a_nan_in_a_copy_reaches_only_the_outputs_that_depend_on_it(case, device, monkeypatch):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)
    outputs, arrays = convolved_thrice(*STAGED[case])
    for images in (arrays["x"], arrays["g"]):
        middle = images.shape[2] // 2, images.shape[3] // 2
        images[0, 0, *middle], images[0, -1, -1, -1] = np.nan, np.inf
    assert case > 1 or "product_staged" in kernels(outputs[:1])
    assert_plan_agrees(outputs[:2], arrays, device, runs_shaders=True)


def test_the_copies_resample_images_and_widen_filters(device, monkeypatch):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)
    y, arrays = resampled()
    y = apply("conv2d", y.inputs[0], apply("widen", y.inputs[1], format="float16"), **y.attributes)
    assert kernels([y]) == ["map_staged", "filters_staged", "product_staged"]
    assert_plan_agrees([y], arrays | {"w": np.float16(arrays["w"])}, device, runs_shaders=True)


def test_training_does_without_the_copies_if_they_would_not_fit(monkeypatch):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)
    layers = [nn.Conv2d(32, 32, 3, padding=1) for _ in range(6)]
    model = nn.Sequential(*layers, nn.Flatten(), input_shape=(32, 16, 16), device="cpu")

    def plan(**limits):
        recipe = nn.Trainer(model, "mse", batch_size=32)._recipe
        return recipe.compile(model._network.structure, Target(**limits), 32)

    roomy, least = plan().buffers["arena"], plan(spares_memory=True).buffers["arena"]
    assert plan(buffer_bytes=roomy - 16).buffers["arena"] == least < roomy


def test_a_large_map_takes_several_elements_at_once():
    x, data = variable("x", (3, LARGE_MAP // 3 + 7)), np.random.default_rng(0).normal
    joined = apply("concatenate", x * 2.0, variable("y", (3, 1)), axis=1)
    assert_plan_agrees([joined], {"x": data(size=x.shape), "y": data(size=(3, 1))}, "vulkan")


def test_upsampling_and_reflection_take_one_pass(never_staged, device):
    y, arrays = resampled()
    assert [name for name in kernels([y]) if "product" not in name] == ["map_resampled"]
    assert_plan_agrees([y], arrays, device, runs_shaders=True)


def test_an_imported_layer_of_style_transfer():
    model, x = loaded(stylizing(), "vulkan"), normal(2, 2, 24, 23)
    assert_matches(stylizing(), {"x": x}, "vulkan", model=model)
    found = [item.kernel for item in model.profile({"x": x}).kernels]
    assert found[: found.index("moments")] in (
        ["map_resampled", "product_direct"],
        ["map_staged", "filters_staged", "product_staged"],
    )


@pytest.mark.slow
def test_copies_of_images_that_are_padded_to_a_plans_size(monkeypatch):
    monkeypatch.setattr(staging, "cost", lambda *_: 0)
    proto = stylizing("high, wide")
    model = loaded(proto, "vulkan", max_lengths={"n": 2, "high": 16, "wide": 16})
    for shape in ((2, 2, 13, 9), (1, 2, 11, 14)):
        assert_matches(proto, given := {"x": normal(*shape)}, "vulkan", model=model)
    assert "product_staged" in [item.kernel for item in model.profile(given).kernels]


def test_a_repeat_of_channels_is_not_taken_for_one_of_rows():
    x, w = variable("x", (1, 2, 1, 4, 3, 1)), variable("w", (5, 4, 2, 2))
    images = apply("expand", x, shape=(1, 2, 2, 4, 3, 2)).reshape(1, 4, 4, 6)
    random = np.random.default_rng(0)
    arrays = {"x": random.normal(size=x.shape), "w": random.normal(size=w.shape)}
    y = apply("conv2d", images, w, stride=(1, 1), padding=(0, 1))
    assert_plan_agrees([y], arrays, "vulkan")


@pytest.mark.parametrize(
    ("shape", "dispatches"), [((2, 3, 50, 45), 1), ((1, 2, 97, 101), 1), ((1, 2, 131, 129), 2)]
)
def test_normalising_reads_images_once_and_keeps_its_digits(shape, dispatches, device):
    x = variable("x", shape)
    centred = x - x.mean(2, 3)
    variance = (centred * centred).mean(2, 3)
    found = kernels([centred / apply("sqrt", variance)], most_invocations=512)
    assert (found.count("moments"), found.count("reduce")) == (dispatches, 0)
    slope = np.linspace(0, 3, shape[2])[:, None]
    data = np.float32(1000 + slope + np.random.default_rng(0).normal(size=shape))
    assert_plan_agrees([variance, x.mean(2, 3)], {"x": data}, device, 5e-5, runs_shaders=True)
