"""std430 dtypes, checked against the layout that a shader really uses."""

import numpy as np
import pytest
from kompute.kit import run, shader

import kpcore as kp
from kpcore.errors import UsageError

INNER = [("weight", "float"), ("normal", "vec3")]
# Fields, and for each a GLSL lvalue with the numpy path to the same number.
LAYOUTS = {
    "a float packs after a vec3": (
        [("v", "vec3"), ("f", "float"), ("w", "vec3")],
        {"v.z": ("v", 2), "f": ("f",), "w.x": ("w", 0)},
    ),
    "vectors are aligned": (
        [("n", "int"), ("p", "vec2"), ("u", "uint"), ("q", "ivec4")],
        {"n": ("n",), "p.y": ("p", 1), "u": ("u",), "q.w": ("q", 3)},
    ),
    "arrays": (
        [("n", "int"), ("f", "float", 3), ("v", "vec3", 2), ("g", "float", (2, 5))],
        {"f[2]": ("f", 2), "v[1].z": ("v", 1, 2), "g[1][4]": ("g", 1, 4)},
    ),
    "matrices": (
        [("f", "float"), ("m", "mat3"), ("k", "mat3x2", 2), ("n", "int")],
        {"m[2][1]": ("m", 2, 1), "k[1][2][1]": ("k", 1, 2, 1), "n": ("n",)},
    ),
    "nesting": (
        [("n", "int"), ("one", INNER), ("many", kp.std430_dtype(INNER), 2), ("f", "float")],
        {
            "one.normal.y": ("one", "normal", 1),
            "many[1].weight": ("many", 1, "weight"),
            "f": ("f",),
        },
    ),
    "numpy spellings": (
        [("n", np.int32), ("v", "f4", (3,)), ("a", "u4", 5)],
        {"v.y": ("v", 1), "a[4]": ("a", 4)},
    ),
}


@pytest.mark.parametrize(("fields", "places"), LAYOUTS.values(), ids=LAYOUTS)
def test_numpy_and_a_shader_agree_on_every_field(manager, fields, places, warned):
    dtype = kp.std430_dtype(fields)
    given, expected = np.zeros(3, dtype), np.zeros(3, dtype)
    for number, path in enumerate(places.values(), start=1):
        for array, factor in ((given, 1), (expected, 2)):
            for row in range(3):
                holder = array[row]
                for step in path[:-1]:
                    holder = holder[step]
                holder[path[-1]] = factor * (10 * row + number)
    body = "".join(f"items[i].{place} *= 2;" for place in places)
    tensor = manager.tensor_t(given)
    result = run(manager, [tensor], shader(body, "Item items", head=kp.glsl_struct("Item", dtype)))
    np.testing.assert_array_equal(result, expected, strict=True)
    assert (tensor.data_type(), result.base, warned()) == (kp.custom, tensor, "")
    assert kp.glsl_struct("Item", fields) == kp.glsl_struct("Item", tensor.data().dtype)


def test_a_misaligned_dtype_is_refused_with_the_aligned_one(manager):
    packed = np.dtype([("id", "i4"), ("position", "f4", 3)])
    aligned = kp.std430_dtype(packed)
    assert (aligned.fields["position"][1], aligned.itemsize) == (16, 32)
    with pytest.raises(UsageError, match="not laid out as std430") as refusal:
        manager.tensor_t(np.zeros(2, packed))
    assert str(aligned) in str(refusal.value)
    assert manager.tensor_t(np.ones(2, packed).astype(aligned)).data()["position"].sum() == 6


def test_a_plain_dtype_that_happens_to_be_aligned_is_taken(manager):
    data = np.array([[((1, 2, 3), 4)] * 2] * 3, [("position", "f4", 3), ("id", "i4")])
    np.testing.assert_array_equal(np.asarray(manager.tensor_t(data[::2])), data[::2], strict=True)


def test_a_shader_with_another_stride_gets_a_warning(manager, warned):
    tensor = manager.tensor_t(np.zeros(4, kp.std430_dtype([("f", "float", 3)])))
    manager.algorithm([tensor], shader("a[0].x = 1;", "vec3 a"))
    assert "elements of 16 bytes, but got structs of 12" in warned()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "at least one field"),
        ([("a", "int"), ("a", "int")], "no name twice"),
        ([("a b", "int")], "not a GLSL name"),
        ([("a", "vec5")], "GLSL lacks"),
        ([("a", object)], "GLSL lacks"),
        ([("a", "int", 0)], "positive whole number"),
        (["a"], "for a field"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(UsageError, match=message):
        kp.std430_dtype(fields)
