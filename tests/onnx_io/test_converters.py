"""What ONNX's node tests leave out: older forms, odd geometry and gradients."""

import numpy as np
import pytest
from graph_kit import exact
from onnx import helper, numpy_helper
from onnx_kit import assert_matches, first_output, loaded, normal

from kpcore.graph.autodiff import gradients
from kpcore.graph.batching import stacked
from kpcore.graph.value import ancestry, variable


def node(op, *inputs, opset=17, outputs=1, **attributes):
    """A model of one node, and its inputs. A tuple is the shape of one, and the rest are fixed."""
    given = {f"i{at}": normal(*x, seed=at) for at, x in enumerate(inputs) if isinstance(x, tuple)}
    names = ["" if x is None else f"i{at}" for at, x in enumerate(inputs)]
    fixed = [
        numpy_helper.from_array(np.asarray(x), name)
        for name, x in zip(names, inputs, strict=True)
        if name and name not in given
    ]
    results = [f"o{at}" for at in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [helper.make_tensor_value_info(name, 1, x.shape) for name, x in given.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
        fixed,
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    return pytest.param(model, given, id=f"{op}-{opset}")


f32, IMAGES = np.float32, (2, 4, 7, 6)
LENGTHS = np.int32([4, 1, 3])


def recurrent(op, gates, ways, *more, **attributes):
    weights = normal(ways, 5 * gates, 2), normal(ways, 5 * gates, 5), normal(ways, 10 * gates)
    halved = (weight / 2 for weight in weights)
    return node(
        op, (4, 3, 2), *halved, *more, hidden_size=5, outputs=2 + (gates == 4), **attributes
    )


OLDER_FORMS = [
    node("Slice", IMAGES, opset=9, starts=[1, -5], ends=[99, -1], axes=[3, 2]),
    node("Pad", IMAGES, opset=9, pads=[0, 0, 1, -2, 0, 1, 0, 3], value=1.5),
    node("Pad", IMAGES, opset=10, pads=[0, 0, 2, 1, 0, 0, 0, 3], mode="reflect"),
    node("Clip", IMAGES, opset=9, min=-0.5),
    node("Squeeze", (1, 3, 1, 2), opset=11, axes=[-2]),
    node("Unsqueeze", (3, 2), opset=9, axes=[3, 0]),
    node("Split", IMAGES, opset=9, outputs=2, axis=2, split=[2, 5]),
    node("Split", IMAGES, opset=13, outputs=3, axis=3),
    node("Softmax", IMAGES, opset=9),
    node("LogSoftmax", IMAGES, opset=11, axis=-2),
    node("Hardmax", IMAGES, opset=12, axis=2),
    node("ReduceSum", IMAGES, opset=11, axes=[-1, 1], keepdims=0),
    node("ReduceMean", IMAGES, opset=9),
    node("ReduceMin", IMAGES, opset=13, axes=[2]),
    node("TopK", IMAGES, opset=9, outputs=2, k=3, axis=2),
    node("Dropout", IMAGES, opset=9, ratio=0.3),
    node("Upsample", IMAGES, f32([1, 1, 2, 1.5]), opset=9),
    node("Upsample", IMAGES, f32([1, 1, 2, 3]), opset=9, mode="linear"),
    node("Resize", IMAGES, f32([1, 1, 0.6, 0.6]), opset=10),
    node("Resize", IMAGES, f32([1, 1, 0.6, 2.5]), opset=10, mode="linear"),
    node("BatchNormalization", IMAGES, (4,), (4,), (4,), f32([1, 2, 3, 4]), opset=9),
    node("Gemm", (3, 2), (4, 3), (2, 1), opset=9, transA=1, transB=1, alpha=0.5, beta=2.0),
]
GEOMETRY = [
    node("Conv", (2, 4, 9), (6, 2, 3), (6,), group=2, dilations=[2], pads=[3, 1], strides=[2]),
    node("Conv", IMAGES, (4, 1, 3, 3), group=4, pads=[0, 1, 2, 0]),
    node("Conv", IMAGES, (3, 4, 2, 3), auto_pad="SAME_LOWER", strides=[2, 1]),
    node("Conv", IMAGES, (3, 4, 4, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
    node("Conv", (2, 2, 5, 4, 3), (4, 1, 2, 3, 2), group=2, strides=[2, 1, 1], pads=[1, 0, 1] * 2),
    node("ConvTranspose", (2, 4, 5), (4, 3, 3), (6,), group=2, strides=[3], pads=[2, 0]),
    node(
        "ConvTranspose", IMAGES, (4, 2, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 0]
    ),
    node("ConvTranspose", IMAGES, (4, 1, 2, 3), group=2, dilations=[2, 1], pads=[0, 1, 1, 2]),
    node("ConvTranspose", IMAGES, (4, 2, 3, 4), strides=[2, 3], auto_pad="SAME_LOWER"),
    node(
        "ConvTranspose",
        (1, 4, 2, 3, 2),
        (4, 1, 2, 2, 3),
        group=2,
        strides=[2, 1, 2],
        pads=[1, 0, 0] * 2,
    ),
    node("MaxPool", IMAGES, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 1, 1], ceil_mode=1),
    node("MaxPool", IMAGES, kernel_shape=[2, 2], dilations=[2, 1], pads=[1] * 4, outputs=2),
    node("MaxPool", (2, 3, 11), kernel_shape=[4], strides=[4], ceil_mode=1),
    node("AveragePool", IMAGES, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    node(
        "AveragePool",
        IMAGES,
        opset=19,
        kernel_shape=[2, 3],
        strides=[2, 2],
        ceil_mode=1,
        count_include_pad=1,
    ),
    node("Resize", IMAGES, None, None, [2, 4, 10, 4]),
    node("Resize", (1, 1, 10, 10), None, f32([1, 1, 0.7, 1.3]), mode="linear"),
    node(
        "Resize",
        IMAGES,
        None,
        None,
        [2, 4, 9, 1],
        mode="linear",
        coordinate_transformation_mode="pytorch_half_pixel",
    ),
    node(
        "Resize",
        IMAGES,
        None,
        f32([1, 1, 1.5, 0.5]),
        mode="cubic",
        coordinate_transformation_mode="align_corners",
    ),
    node("Slice", IMAGES, [-1, -99], [-99, -99], [2, 3], [-2, -1]),
    node("Gather", IMAGES, [[5, 0], [-1, 5]], axis=2),
    node("GatherElements", (3, 70), [[69, 0], [-1, 3], [2, 2]], axis=1),
    node("GatherND", IMAGES, [[[3, 6]], [[0, -1]]], batch_dims=1),
    node("ScatterND", IMAGES, [[1, 3], [0, 0]], (2, 7, 6)),
    node("ScatterElements", (3, 4), [[1, 1], [3, 0]], (2, 2), axis=1, reduction="add"),
    node("MatMul", (2, 1, 3, 4), (5, 4, 2)),
    node("MatMul", (4,), (2, 4, 3)),
    node("Einsum", (2, 3, 4, 5), (2, 6, 4, 5), equation="bqhd,bkhd->bhqk"),
    node("Einsum", (2, 3), (3, 4), (4, 2, 5), equation="ij,jk,kil"),
    node("CumSum", (3, 11), 1, reverse=1, exclusive=1),
    node("ReduceProd", (3, 7), axes=[1]),
    node("Tile", (2, 3), [3, 2]),
    node("DepthToSpace", IMAGES, blocksize=2, mode="CRD"),
    node("LRN", IMAGES, size=3, alpha=0.5),
    node("LayerNormalization", IMAGES, (7, 6), (7, 6), axis=2),
    node("GroupNormalization", IMAGES, (4,), (4,), opset=21, num_groups=2),
    node("ReduceLogSumExp", IMAGES, axes=[1]),
    node("Pow", IMAGES, f32(-2)),
    *(node(op, (3, 5), opset=20) for op in ("Elu", "Gelu", "Mish", "Asinh", "Sinh", "HardSwish")),
    recurrent("LSTM", 4, 2, LENGTHS, (2, 3, 5), (2, 3, 5), (2, 15), direction="bidirectional"),
    recurrent("LSTM", 4, 1, clip=0.5),
    recurrent("LSTM", 4, 2, direction="bidirectional"),
    recurrent("GRU", 3, 2, direction="bidirectional", linear_before_reset=1),
    recurrent("GRU", 3, 2, LENGTHS, direction="bidirectional", linear_before_reset=1),
    recurrent("GRU", 3, 1, None, (1, 3, 5), direction="reverse", clip=0.7),
    recurrent(
        "GRU",
        3,
        1,
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
    recurrent("RNN", 1, 1, LENGTHS, activations=["Relu"]),
]
each_case = pytest.mark.parametrize(("proto", "inputs"), OLDER_FORMS + GEOMETRY)


@each_case
@pytest.mark.slow(
    when=lambda proto, device: (
        device == "vulkan" and proto.graph.name not in ("Conv", "ConvTranspose")
    )
)
def test_it_matches_onnx_runtime(proto, inputs, device):
    model = loaded(proto, device)
    only_repeats = proto.graph.name == "Dropout"
    assert_matches(proto, inputs, "cpu" if only_repeats else device, model=model)


def lowered(proto, inputs):
    """The first output, its variables, and their numbers."""
    model = loaded(proto)
    y = first_output(model)
    variables = [value for value in ancestry([y]) if value.op == "variable"]
    return y, variables, {name: np.float64(x) for name, x in (inputs | model.get_weights()).items()}


@each_case
def test_its_gradient_matches_finite_differences(proto, inputs):
    y, variables, arrays = lowered(proto, inputs)
    total, step = y * normal(*y.shape, seed=9), 1e-7
    for source, slope in zip(variables, exact(gradients(total, variables), arrays), strict=True):
        name, way = source.attributes["name"], np.float64(normal(*source.shape, seed=8))
        ahead, behind = (
            exact([total], arrays | {name: arrays[name] + by * way})[0] for by in (step, -step)
        )
        measured = (ahead - behind).sum() / (2 * step)
        assert (slope * way).sum() == pytest.approx(measured, rel=1e-5, abs=1e-5)


@each_case
def test_stacking_it_gives_each_rows_own_result(proto, inputs):
    y, variables, arrays = lowered(proto, inputs)
    rows = {}
    for value in variables:
        name = value.attributes["name"]
        if name == "i0" or (name in inputs and "Conv" not in proto.graph.name):
            rows[name] = normal(3, *value.shape, seed=len(rows))
    # It is built for two rows and given three, since it must fit any number.
    given = {
        value: variable(name, (2, *value.shape))
        for value in variables
        if (name := value.attributes["name"]) in rows
    }
    (found,) = exact([stacked(y, given)], arrays | rows)
    each = [exact([y], arrays | {name: x[row] for name, x in rows.items()})[0] for row in range(3)]
    np.testing.assert_allclose(found, each, rtol=1e-9, atol=1e-9)
