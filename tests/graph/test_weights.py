"""Every kernel that reads weights where they lie, in every format, against float64."""

from dataclasses import replace

import numpy as np
import pytest
from faults.plans import assert_in_bounds
from graph_kit import Maker, assert_close, assert_plan_agrees, exact

from kpcore.compiler.network.inference import compile_inference
from kpcore.compiler.network.kernels import ARENA
from kpcore.compiler.target import Target
from kpcore.errors import InputError, OutOfMemoryError
from kpcore.graph.value import apply, variable
from kpcore.graph.weights import FORMATS
from kpcore.runtime import backends, shared_buffers, widening
from kpcore.runtime.direct import Direct
from kpcore.runtime.inference import Inference

STEPS = {"stride": (1, 1), "padding": (1, 1)}


def kernels(outputs, **limits):
    plan = compile_inference(outputs, Target(**limits))
    assert_in_bounds(plan, Target(**limits))
    return [dispatch.kernel.removeprefix("network/") for dispatch in plan.programs["predict"]]


def assert_numpy_agrees(outputs, arrays):
    direct = Direct(outputs)
    direct.set(arrays)
    for found, expected in zip(direct.run({}), exact(outputs, arrays), strict=True):
        assert found.dtype == np.float32
        assert_close(found, expected)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow(when=lambda format, device: device != "cpu" and format in ("float32", "uint8"))
def test_products_and_gathers_read_weights_where_they_lie(format, device, full, monkeypatch):
    make = Maker()
    table = make.weights(format, (36, 72))
    thin = [
        make.normal(1, 36) @ table + make.normal(72),
        make.normal(11, 72) @ table.transpose(1, 0),
    ]
    rows = apply("gather", table, make.given([[35, 0], [-4, 99]]))
    assert sorted(kernels([*thin, rows])) == ["product_thin", "product_thin", "widen"]
    filters = make.weights(format, (6, 4, 3, 2))
    tiled = [
        make.normal(69, 72) @ table.transpose(1, 0),
        make.normal(69, 36) @ table,
        table @ make.normal(72, 5),
        apply("conv2d", make.normal(2, 4, 5, 5), filters, **STEPS),
        apply("conv2d_images", make.normal(2, 6, 5, 6), filters, size=(5, 5), **STEPS),
    ]
    assert kernels(tiled) == ["product"] * 3 + ["product_direct"] * 2
    # Each tiled kernel takes the software driver a while to compile.
    chosen = tiled if full or device == "cpu" else [tiled[FORMATS[format].code]]
    assert_plan_agrees([*thin, rows, *chosen], make.arrays, device)
    monkeypatch.setattr(widening, "SMALLEST_PIECE", 500)
    monkeypatch.setattr(widening, "PIECE_A_ROW", 1)
    assert_numpy_agrees([*thin, rows, *tiled], make.arrays)


def test_random_shapes_blocks_and_views(device, seeds, monkeypatch):
    monkeypatch.setattr(widening, "SMALLEST_PIECE", 100)
    monkeypatch.setattr(widening, "PIECE_A_ROW", 1)
    for seed in seeds(60, 150) if device == "cpu" else seeds(1, 30):
        make = Maker(seed)
        pick = make.random.choice
        high, wide = int(pick([1, 5, 12, 37, 64])), int(pick([2, 6, 20, 64, 70]))
        block = int(pick([1, 1, 3, 4, high])), int(pick([1, 3, 4, 16, wide]))
        table = make.weights(str(pick(list(FORMATS))), (high, wide), block, pick(2))
        views = [
            table,
            table.transpose(1, 0),
            table.reshape(-1, 2),
            table.transpose(1, 0).reshape(high, wide),
            apply("slice", table, axis=0, start=high // 2, stop=high),
            apply("slice", table, axis=1, start=1, stop=wide, step=int(pick([1, 2]))),
        ]
        a, b, c, d = (views[index] for index in pick(len(views), 4))
        outputs = [
            make.normal(int(pick([1, 2, 4, 7])), a.shape[0]) @ a,
            b @ make.normal(b.shape[1], 3),
            apply("gather", c, make.given(make.random.integers(-1, c.shape[0] + 1, 5))),
            apply("tanh", d).sum(0),
        ]
        kernels(outputs)
        assert_plan_agrees(outputs, make.arrays, device)
        assert_numpy_agrees(outputs, make.arrays)


@pytest.mark.parametrize(
    ("format", "block"), [("float16", None), ("int8", (70, 1)), ("uint4", (1, 32))]
)
@pytest.mark.slow(when=lambda format, device: device != "cpu" and format != "uint4")
def test_a_table_larger_than_a_buffer_is_cut_by_rows(format, block, device):
    make, limits = Maker(), {"buffer_bytes": 60_000}
    table = make.weights(format, (1201, 128), block)
    rows = apply("gather", table, make.given([0, 233, 234, 419, 420, 936, 937, 1200, -3, 2000]))
    outputs = [rows, make.normal(1, 128) @ table.transpose(1, 0), make.normal(1, 1201) @ table]
    plan = compile_inference(outputs, Target(**limits))
    assert max(len(port.places) for port in plan.ports.values()) > 1
    kernels(outputs, **limits)
    assert_plan_agrees(outputs, make.arrays, device, **limits)
    with pytest.raises(OutOfMemoryError, match="needs a buffer"):
        kernels([table + 1], **limits)


def test_narrow_layers_between_large_ones_are_still_fused(full):
    make, limits = Maker(), {"fused_bytes": 32 << 10}
    y = apply("tanh", make.normal(24, 300) @ make.weights("int8", (300, 64)))
    y = apply("tanh", y @ make.weights("float16", (64, 32)) / 8) @ make.normal(32, 16)
    outputs = [y @ make.weights("uint4", (500, 16)).transpose(1, 0)]
    assert "rows" in kernels(outputs, **limits)
    if full:
        assert_plan_agrees(outputs, make.arrays, "vulkan", 1e-4, **limits)


def test_the_embedding_of_gpt2_compiles_for_any_device():
    table, x = variable("table", (50_257, 768)), variable("x", (1,))
    plan = compile_inference(
        [apply("gather", table, x) @ table.transpose(1, 0)], Target(), ["table"]
    )
    assert_in_bounds(plan, Target())
    assert len(plan.shared) == 2
    assert plan.buffers[ARENA] < 1 << 20


def test_plans_share_one_copy_of_an_array_until_the_last_lets_go():
    make, backend = Maker(), backends.choose("vulkan", 0)
    table, before = make.normal(1024, 1024), len(shared_buffers._living)
    graphs = [apply("gather", table, variable("x", (count,))) for count in (1, 2)]
    one, two = (Inference([graph], backend, weights=["v0"]) for graph in graphs)
    old, new = make.arrays["v0"], make.arrays["v0"] + 1
    one.set({"v0": old})
    two.set({"v0": old})
    assert len(shared_buffers._living) == before + 1
    assert np.array_equal(one.run({"x": [5]})[0], old[[5]])
    one.set({"v0": new})
    assert np.array_equal(one.run({"x": [5]})[0], new[[5]])
    assert np.array_equal(two.run({"x": [5, 9]})[0], old[[5, 9]])
    del one, two
    assert len(shared_buffers._living) == before


def test_compressed_weights_that_do_not_fit_go_to_the_next_device():
    make = Maker()
    y = make.normal(2, 1024)
    for _ in range(3):
        y = apply("tanh", y @ make.weights("int8", (1024, 1024), (1024, 1), has_zeros=False) / 30)
    small = backends.choose({"vulkan": 2.5}, 0)
    inference = Inference([y], small)
    inference.set(make.arrays)
    assert inference.devices == [small.id, "cpu"]
    assert_close(inference.run({})[0], exact([y], make.arrays)[0])
    with pytest.raises(OutOfMemoryError, match=r'weights take 3 MiB, and it may use 2.*"int4"'):
        Inference([y], replace(small, overflow=()))


@pytest.mark.parametrize(
    ("shapes", "attributes"),
    [
        ([(4, 6)], {"format": "int3"}),
        ([(4, 6), (4,)], {"format": "int8", "block": (1, 3)}),
        ([(4, 6), (4, 2), (2,)], {"format": "int8", "block": (1, 3)}),
        ([(4, 6), (1,)], {"format": "int8", "block": (0, 3)}),
    ],
)
def test_what_cannot_be_widened_is_refused(shapes, attributes):
    with pytest.raises(InputError, match=r"\(4, 6\)"):
        apply("widen", *(variable("x", shape) for shape in shapes), **attributes)
