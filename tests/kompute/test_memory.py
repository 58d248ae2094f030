"""Tensors and images: their types, their shapes and where they live."""

import numpy as np
import pytest
from kompute.kit import COPY, INCREMENT, lower_limits, require_features, run, shader

import kpcore as kp
from kpcore.errors import ShaderError, UsageError

TYPES = {
    "float32": kp.float,
    "float64": kp.double,
    "int32": kp.int,
    "uint32": kp.uint,
    "bool": kp.bool,
    "int16": kp.short,
    "uint16": kp.ushort,
    "int8": kp.char,
    "uint8": kp.uchar,
}
FORMATS = {
    "float32": ("32f", ""),
    "int32": ("32i", "i"),
    "uint32": ("32ui", "u"),
    "int16": ("16i", "i"),
    "uint16": ("16ui", "u"),
    "int8": ("8i", "i"),
    "uint8": ("8ui", "u"),
}


def image_shader(layout, prefix="", change="+ 1", tensor=""):
    head = f"layout(binding = {int(bool(tensor))}, {layout}) uniform {prefix}image2D picture;"
    body = "ivec2 at = ivec2(gl_GlobalInvocationID.xy);"
    body += tensor or f"imageStore(picture, at, imageLoad(picture, at) {change});"
    return shader(body, *(["float a"] if tensor else []), head=head)


def test_tensor_flattens_converts_and_copies(manager):
    source = np.arange(6).reshape(2, 3).T
    tensor = manager.tensor(source)
    source[:] = 0
    assert tensor.data().tolist() == [0, 3, 1, 4, 2, 5]
    assert (tensor.data().dtype, tensor.size(), len(tensor)) == (np.float32, 6, 6)
    assert tensor.memory_type() == tensor.tensor_type() == kp.MemoryTypes.device
    assert isinstance(tensor, kp.Memory)
    assert manager.tensor(7).data().tolist() == [7]


def test_shape_is_remembered_while_data_stays_flat(manager):
    tensor = manager.tensor([[1, 2, 3], [4, 5, 6]])
    assert tensor.shape == np.asarray(tensor).shape == (2, 3)
    np.asarray(tensor)[1, 0] = 9
    np.array(tensor)[0, 0] = 9
    assert tensor.data().tolist() == [1, 2, 3, 9, 5, 6]
    assert np.asarray(tensor, dtype=np.float64).dtype == np.float64


@pytest.mark.parametrize("dtype", TYPES)
def test_tensor_t_keeps_its_type_through_the_device(manager, dtype):
    data = np.array([1, 0, 1, 1, 0]).astype(dtype)
    tensor = manager.tensor_t(data)
    sequence = manager.sequence().eval(kp.OpSyncDevice([tensor]))
    tensor.data()[:] = 0
    sequence.eval(kp.OpSyncLocal([tensor]))
    np.testing.assert_array_equal(tensor.data(), data, strict=True)
    assert tensor.data_type() is TYPES[dtype]


def test_foreign_byte_order_is_converted(manager):
    assert run(manager, [manager.tensor_t(np.array([1, 2], ">f4"))], INCREMENT).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("dtype", "number", "features"),
    [
        ("float64", "double", ["shaderFloat64"]),
        ("int16", "int16_t", ["shaderInt16", "storageBuffer16BitAccess"]),
        ("uint8", "uint8_t", ["shaderInt8", "storageBuffer8BitAccess"]),
    ],
)
def test_shaders_can_use_optional_types(manager, dtype, number, features):
    require_features(manager, *features)
    head = "#extension GL_EXT_shader_explicit_arithmetic_types : require"
    glsl = shader(f"a[i] *= {number}(3);", f"{number} a", head=head)
    assert run(manager, [manager.tensor_t(np.array([1, 2, 3], dtype))], glsl).tolist() == [3, 6, 9]


@pytest.mark.parametrize("memory_type", [kp.host, kp.deviceAndHost])
def test_mapped_memory_needs_no_sync(manager, memory_type):
    tensor = manager.tensor([1, 2], memory_type)
    picture = manager.image([1, 2, 3, 4], 2, 2, 1, memory_type=memory_type)
    sequence = manager.sequence()
    sequence.record(kp.OpAlgoDispatch(manager.algorithm([tensor], INCREMENT)))
    sequence.record(kp.OpAlgoDispatch(manager.algorithm([picture], image_shader("r32f"), [2, 2])))
    sequence.eval()
    tensor.data()[0] = picture.data()[0] = 10
    sequence.eval()
    assert (tensor.data().tolist(), picture.data().tolist()) == ([11, 4], [11, 4, 5, 6])


def test_storage_passes_results_between_shaders(manager):
    first, last = manager.tensor([1, 2]), manager.tensor([0, 0])
    middle = manager.tensor([0, 0], tensor_type=kp.TensorTypes.storage)
    sequence = manager.sequence().record(kp.OpSyncDevice([first, middle]))
    for pair in ([first, middle], [middle, last]):
        sequence.record(kp.OpAlgoDispatch(manager.algorithm(pair, COPY)))
    sequence.record(kp.OpSyncLocal([middle, last])).eval()
    assert last.data().tolist() == [1, 2]
    with pytest.raises(UsageError, match="no data on the host"):
        middle.data()


def test_new_device_memory_is_zero_not_an_earlier_objects(manager):
    for _ in range(2):
        with manager.tensor([5] * 16) as tensor, manager.image([5] * 16, 4, 4, 1) as picture:
            sequence = manager.sequence().eval(kp.OpSyncLocal([tensor, picture]))
            assert not tensor.data().any()
            assert not picture.data().any()
            tensor.data()[:] = picture.data()[:] = 5
            sequence.eval(kp.OpSyncDevice([tensor, picture]))


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_shaders_read_and_write_every_kind_of_image(manager, dtype, channels, warned):
    require_features(manager, "shaderStorageImageExtendedFormats")
    data = np.arange(3 * 5 * channels).astype(dtype).reshape(3, 5, channels)
    picture = manager.image_t(data, width=5, height=3, num_channels=channels)
    suffix, prefix = FORMATS[dtype]
    run(manager, [picture], image_shader("rgba"[:channels] + suffix, prefix), [5, 3])
    np.testing.assert_array_equal(np.asarray(picture), data + 1, strict=True)
    assert (picture.data_type(), picture.size(), warned()) == (TYPES[dtype], data.size, "")


def test_images_are_stored_row_by_row(manager):
    picture, tensor = manager.image(range(6), 3, 2, 1), manager.tensor([0] * 6)
    glsl = image_shader("r32f", tensor="a[at.x * 2 + at.y] = imageLoad(picture, at).x;")
    run(manager, [tensor, picture], glsl, [3, 2])
    assert tensor.data().tolist() == [0, 3, 1, 4, 2, 5]


def test_an_image_is_seen_in_the_shaders_format(manager, warned):
    colours = manager.image_t(np.array([255, 0, 51, 204], np.uint8), 1, 1, 4)
    inverted = run(manager, [colours], image_shader("rgba8", change="* -1 + 1"), [1])
    assert (inverted.tolist(), warned()) == ([0, 255, 204, 51], "")
    counts = manager.image_t(np.array([0], np.uint32), 1, 1, 1)
    assert run(manager, [counts], image_shader("r32f")).view(np.float32).tolist() == [1]
    assert "r32f, but got one of r32ui" in warned()
    with pytest.raises(ShaderError, match="Declare it as rgba8ui"):
        manager.algorithm([colours], image_shader("rgba32f"))


@pytest.mark.parametrize("memory_type", kp.MemoryTypes)
def test_copies_cross_between_tensors_and_images(manager, memory_type):
    source, result = manager.tensor(range(8)), manager.tensor([0] * 8)
    first, second = (manager.image([0] * 8, 2, 2, 2, memory_type) for _ in range(2))
    middle = manager.tensor([0] * 8, memory_type)
    sequence = manager.sequence().record(kp.OpSyncDevice([source]))
    for pair in ([source, first], [first, second], [second, middle], [middle, result]):
        sequence.record(kp.OpCopy(pair))
    sequence.record(kp.OpSyncLocal([result])).eval()
    assert result.data().tolist() == list(range(8))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: m.tensor([]), "cannot be empty"),
        (lambda m: m.tensor_t(np.zeros((2, 0), np.int32)), "cannot be empty"),
        (lambda m: m.tensor([[1], [2, 3]]), "rows of one length"),
        (lambda m: m.tensor(["a"]), "real numbers"),
        (lambda m: m.tensor(None), "real numbers"),
        (lambda m: m.tensor([1j]), "real numbers"),
        (lambda m: m.tensor_t(np.zeros(2, np.int64)), "Got int64"),
        (lambda m: m.tensor([1], "host"), "MemoryTypes.host"),
        (lambda m: m.tensor([1], kp.host, tensor_type=kp.device), "only one"),
        (lambda m: m.image([1] * 3, 1, 1, 3), "1, 2 or 4"),
        (lambda m: m.image([1] * 3, 2, 2, 1), "exactly 4"),
        (lambda m: m.image([], 0, 2, 1), "at least 1"),
        (lambda m: m.image_t(np.zeros(1), 1, 1, 1), "Got float64"),
        (lambda m: lower_limits(m, image_side=4) or m.image([0] * 5, 5, 1, 1), "at most 4 a side"),
    ],
)
def test_bad_data_is_refused_with_the_cure(manager, make, message):
    with pytest.raises(UsageError, match=message):
        make(manager)
