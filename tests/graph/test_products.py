"""Every shape that a product's kernels can take, and the work that they take in, against float64.

The cost models pick only a few of these for the small products of other tests.
"""

import numpy as np
import pytest
from faults.plans import assert_in_bounds, shader_of
from graph_kit import Maker, assert_plan_agrees

from kpcore import nn
from kpcore.compiler.network import products, thin, tiles
from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.target import Target
from kpcore.graph.autodiff import gradients
from kpcore.graph.value import apply
from kpcore.graph.weights import FORMATS
from kpcore.runtime import backends

LARGE_GPU = Target(1 << 31, 32, 512, busy_groups=528, fused_bytes=48 << 10)


@pytest.fixture
def limits():
    """All that this device offers, for a GPU of many compute units."""
    where = backends.choose("vulkan", 0)
    own = {"most_invocations": where.target.most_invocations, "runs_shaders": True}
    return own | {"busy_groups": 528, "fused_bytes": where.adapter.limits.shared_memory}


def dispatches(outputs, **limits):
    assert_in_bounds(plan := compile_inference(outputs, Target(**limits)), Target(**limits))
    return plan.programs["predict"]


def names(outputs, **limits):
    return [own.kernel.removeprefix("network/") for own in dispatches(outputs, **limits)]


def normalised(x, make):
    centred = x - x.mean(1)
    return centred / apply("sqrt", (centred * centred).mean(1) + 1e-5) * make.normal(x.shape[1])


@pytest.mark.parametrize("index", range(len(tiles.TILINGS)))
@pytest.mark.slow(when=lambda index: index % 6)
def test_each_tiling(index, limits, monkeypatch, full):
    tiling, make = tiles.TILINGS[index], Maker(index)
    if 16 * tiling.shared_quads > limits["fused_bytes"]:
        pytest.skip("this device has too little shared memory")
    for turns in range(4) if full else [index % 4]:
        rows, columns, depth = ((132, 36, 256), (37, 131, 203))[(index + turns // 2) % 2]
        split = tiles.Split(tiling, 128 if turns == 1 else 256)
        monkeypatch.setattr(products, "choose", lambda *_, split=split: split)
        a = make.normal(depth, rows).transpose(1, 0) if turns % 2 else make.normal(rows, depth)
        b = (
            make.normal(columns, depth).transpose(1, 0)
            if turns > 1
            else make.normal(depth, columns)
        )
        y = a @ b * make.normal(rows, 1) + make.normal(columns)
        assert shader_of(dispatches([y], **limits)[0]).shared_bytes <= limits["fused_bytes"]
        assert_plan_agrees([y], make.arrays, "vulkan", **limits)


def test_each_way_of_sharing_out_a_few_rows(device, limits, monkeypatch, seeds):
    # Where it may, a fused region would take the normalisation.
    limits |= {"fused_bytes": 0}
    for seed in seeds(2, 40):
        make = Maker(seed)
        pick = make.random.choice
        rows, depth, columns = (int(pick(n)) for n in ([1, 3, 19], [36, 256, 700], [6, 72, 130]))
        format = str(pick(list(FORMATS)))
        table = make.weights(format, (columns, depth)).transpose(1, 0)
        table = table if seed // 2 % 2 else make.weights(format, (depth, columns), (depth, 1))
        y = normalised(make.normal(rows, depth), make) @ table + make.normal(columns)

        def any_choice(product, _, target, seed=seed):
            found = [own for own in thin.choices(product, target) if own.makes_rows == seed % 2]
            return found[np.random.default_rng(seed).integers(len(found))]

        monkeypatch.setattr(products, "choose", any_choice)
        *before, last = dispatches([y], **limits)
        assert len(before) == (0 if seed % 2 else 1)
        assert shader_of(last).shared_bytes <= 16 << 10
        assert_plan_agrees([y], make.arrays, device, **limits)


def test_a_normalisation_that_is_also_wanted_is_stored_beside_the_product(device):
    make = Maker()
    x = normalised(make.normal(2, 64) @ make.weights("int8", (64, 64)) + make.normal(64), make)
    y = x @ make.weights("float16", (64, 64)) @ make.weights("float16", (64, 64)) + x
    found = dispatches([y])
    assert [own.variant.partition("_")[0] for own in found] == ["short", "rowwise", "", "short"]
    assert found[0].note.endswith("then add")
    assert_plan_agrees([y], make.arrays, device, runs_shaders=True)


@pytest.mark.parametrize("width", [20, 21])
def test_a_product_stores_both_sides_of_an_activation(width, device):
    make = Maker()
    first = make.normal(9, width)
    z = make.normal(40, 9) @ first + make.normal(width)
    y = (z * apply("sigmoid", z)) @ make.normal(width, 3)
    outputs = [y, *gradients((y * make.normal(40, 3)).sum(), [first])]
    assert sum(own.note.count("and also sigmoid multiply") for own in dispatches(outputs)) == 1
    assert not any("sigmoid" in own.note for own in dispatches(outputs) if "map" in own.kernel)
    assert_plan_agrees(outputs, make.arrays, device, runs_shaders=True)


def test_a_few_steps_on_a_small_tensor_join_the_chain_that_broadcasts_it(device):
    make = Maker()
    spread = apply("sqrt", apply("exp", make.normal(5, 1)) + 1.0)
    outputs = [make.normal(5, 8) / spread, make.normal(3, 5, 8) * spread]
    assert names(outputs) == ["map"] * 2
    assert_plan_agrees(outputs, make.arrays, device, runs_shaders=True)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2100, 12), (0,)), ((3, 40_000), (1,)), ((5, 3, 7, 3), (1, 3)), ((2, 9, 1001), (0, 2))],
    ids=str,
)
def test_reductions_with_all_the_lanes_that_the_device_has(shape, axes, limits):
    make = Maker()
    x = make.normal(*shape) * make.normal(shape[-1])
    outputs = [apply(op, x, axes=axes) for op in ("sum", "max")]
    assert_plan_agrees(outputs, make.arrays, "vulkan", **limits | {"fused_bytes": 0})


def test_the_update_adds_up_the_parts_of_a_split_gradient(restrict):
    restrict(busy_groups=528, fused_bytes=0)
    x, y = np.random.default_rng(0).normal(size=(2, 400, 7))

    def trained(device):
        trainer = nn.Trainer(nn.mlp([7, 5, 7], device=device), "mse", nn.SGD(0.1), 400)
        return trainer.fit(x, y, 3)

    trainer = trained("vulkan")
    target = backends.choose("vulkan", 0).target
    step = trainer._recipe.compile(trainer.model._network.structure, target, 400).programs["step"]
    assert sum(own.constants["PARTS"] > 1 for own in step if own.kernel == "network/update") == 2
    for name, expected in trained("cpu").model.get_weights().items():
        np.testing.assert_allclose(trainer.model.get_weights()[name], expected, 1e-4, 1e-6)


def test_choices_follow_the_compute_units_and_limits_that_the_device_reports():
    make = Maker()
    y = make.normal(256, 2048) @ make.normal(2048, 256)
    firsts = [
        compile_inference([y], target).programs["predict"][0]
        for target in (Target(busy_groups=16), Target(busy_groups=528), LARGE_GPU)
    ]
    few, many, _ = (np.prod(first.groups) for first in firsts)
    assert few <= 32 < 128 <= many
    assert [shader_of(first).shared_bytes > 16 << 10 for first in firsts] == [False, False, True]
