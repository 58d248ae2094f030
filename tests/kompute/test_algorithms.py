"""Bindings, workgroups and constants, and the errors that reflection gives for each."""

import dataclasses
import shutil

import numpy as np
import pytest
from kompute.kit import COPY, INCREMENT, lower_limits, require_features, run, shader, spirv_tool

import kpcore as kp
from kpcore.errors import ShaderError, UsageError
from kpcore.vk.reflect import reflect

NUMBERS = {"float32": "float", "float64": "double", "int32": "int", "uint32": "uint"}
PUSHED = shader("a[i] += x * y;", "float a", head="layout(push_constant) uniform P {float x, y;};")
GROUPS = shader(
    "a[0] = gl_NumWorkGroups.x; a[1] = gl_NumWorkGroups.y; a[2] = gl_NumWorkGroups.z;", "float a"
)
needs_spirv_tools = pytest.mark.skipif(not shutil.which("spirv-opt"), reason="needs spirv-tools")


@pytest.mark.parametrize(
    ("workgroup", "expected"),
    [
        (None, [3, 1, 1]),
        ([0, 0, 0], [3, 1, 1]),
        ((4, 0, 0), [4, 1, 1]),
        (np.array([2, 3, 4]), [2, 3, 4]),
    ],
)
def test_workgroup_counts_groups(manager, workgroup, expected):
    assert run(manager, [manager.tensor([0] * 3)], GROUPS, workgroup).tolist() == expected


@pytest.mark.parametrize("spec_type", NUMBERS)
@pytest.mark.parametrize("push_type", NUMBERS)
def test_constants_keep_their_types_in_any_mix(manager, spec_type, push_type, warned):
    if "float64" in (spec_type, push_type):
        require_features(manager, "shaderFloat64")
    head = "".join(
        f"layout(constant_id = {n}) const {NUMBERS[spec_type]} s{n} = 0;" for n in (0, 1)
    )
    head += f"layout(push_constant) uniform P {{ {NUMBERS[push_type]} p0, p1; }};"
    body = "a[0] = float(s0); a[1] = float(s1); a[2] = float(p0); a[3] = float(p1);"
    spec, push = np.array([1, 2], spec_type), np.array([3, 4], push_type)
    result = run(
        manager, [manager.tensor([0] * 4)], shader(body, "float a", head=head), [1], spec, push
    )
    assert (result.tolist(), warned()) == ([1, 2, 3, 4], "")


def test_a_dispatch_uses_its_own_push_constants_or_else_the_algorithms(manager):
    tensor = manager.tensor([0], kp.host)
    algorithm = manager.algorithm(
        tensors=[tensor], spirv=PUSHED, workgroup=[1], spec_consts=[], push_consts=[1, 2]
    )
    given = np.array([10, 3], np.float32)
    own = kp.OpAlgoDispatch(algorithm=algorithm, push_consts=given)
    given[:] = 0
    sequence = manager.sequence().record(own).record(kp.OpAlgoDispatch(algorithm))
    sequence.record(kp.OpAlgoDispatch(algorithm, [])).eval()
    assert tensor.data().tolist() == [34]
    assert algorithm.get_mem_objects() == algorithm.get_tensors() == [tensor]


def test_push_constants_of_the_wrong_size_are_refused(manager):
    tensor = manager.tensor([0], kp.host)
    with pytest.raises(ShaderError, match="has 8 bytes, but got 12"):
        manager.algorithm([tensor], PUSHED, push_consts=[1, 2, 3])
    algorithm = manager.algorithm([tensor], PUSHED)
    for given, size in (([], 0), ([1], 4), (np.ones(2), 16)):
        with pytest.raises(ShaderError, match=f"has 8 bytes, but got {size}"):
            manager.sequence().record(kp.OpAlgoDispatch(algorithm, given))
    with pytest.raises(UsageError, match="Got int64"):
        kp.OpAlgoDispatch(algorithm, np.array([1, 2], np.int64))
    manager.sequence().eval(kp.OpAlgoDispatch(algorithm, [2, 3]))
    assert tensor.data().tolist() == [6]


def test_a_struct_mixes_types_in_constants(manager):
    dtype = kp.std430_dtype([("offset", "vec4"), ("count", "int")])
    head = "layout(push_constant) uniform P { vec4 offset; int count; };"
    head += "layout(constant_id = 3) const float w = 0; layout(constant_id = 4) const int n = 0;"
    glsl = shader("a[0] = offset.y * count; a[1] = w * n;", "float a", head=head)
    values = np.array([([1, 2, 3, 4], -5)], dtype)
    assert run(manager, [manager.tensor([0, 0])], glsl, [1], values, values).tolist() == [-10, -20]


def test_a_struct_of_constants_is_checked_field_by_field(manager, warned):
    tensor = manager.tensor([0])
    three = np.zeros(1, kp.std430_dtype([(name, "float") for name in "xyz"]))
    with pytest.raises(ShaderError, match="has 8 bytes, but got 12"):
        manager.algorithm([tensor], PUSHED, push_consts=three)
    mixed = np.zeros(1, kp.std430_dtype([("x", "float"), ("y", "int")]))
    manager.algorithm([tensor], PUSHED, push_consts=mixed)
    assert "are float32, but got int32" in warned()


def test_other_element_types_give_a_wrong_number_and_a_warning(manager, warned):
    result = run(manager, [manager.tensor_t(np.array([0], np.uint32))], INCREMENT)
    assert result.tolist() == [1065353216]
    assert "holds float32, but got a tensor of uint32" in warned()


def test_lists_of_constants_take_the_shaders_types(manager, warned):
    head = "struct S { float x; uint u; }; layout(push_constant) uniform P { S s[2]; ivec2 v; };"
    head += "layout(constant_id = 0) const int n = 0; layout(constant_id = 1) const bool b = false;"
    body = "a[0] = int(2 * s[1].x); a[1] = int(s[1].u); a[2] = v.y; a[3] = b ? n : 0;"
    tensor = manager.tensor_t(np.zeros(4, np.int32), kp.host)
    push = [0, 0, 1.5, 123456789, 0, -3.0]
    algorithm = manager.algorithm([tensor], shader(body, "int a", head=head), [1], [7, True], push)
    sequence = manager.sequence().eval(kp.OpAlgoDispatch(algorithm))
    assert tensor.data().tolist() == [3, 123456789, -3, 7]
    sequence.eval(dispatch := kp.OpAlgoDispatch(algorithm, push))
    dispatch.push_consts[3] += 2
    sequence.rerecord()
    sequence.eval()
    assert (tensor.data().tolist(), warned()) == ([3, 123456791, -3, 7], "")
    for wrong in (0.5, 2**32, np.nan):
        with pytest.raises(ShaderError, match=r"at byte 20 is int32 .* whole number"):
            sequence.eval(kp.OpAlgoDispatch(algorithm, [*push[:5], wrong]))


def test_spare_objects_and_constants_run_with_a_warning(manager, warned):
    first, spare = manager.tensor([1]), manager.tensor([1])
    run(manager, [first, spare], INCREMENT, push_consts=[1])
    assert first.data().tolist() == [2]
    assert "2 objects for a shader with 1 bindings" in warned()
    assert "a shader that has none" in warned()


@needs_spirv_tools
@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3"])
@pytest.mark.parametrize("passes", [["--strip-debug"], ["-O", "--strip-debug", "--compact-ids"]])
def test_stripped_spirv_of_every_version_with_gaps_and_unused_bindings(manager, target, passes):
    if int(target[-1]) > manager._context.enabled.minor_version:
        pytest.skip(f"the device lacks {target}")
    glsl = shader("c[i] = 2 * a[i];", "float a", "float gap", "float c", "float never")
    spirv = spirv_tool("spirv-opt", *passes, given=kp.compile_source(glsl, target=target))
    objects = [manager.tensor([1, 2]), manager.image([0], 1, 1, 1), manager.tensor([0, 0])]
    assert run(manager, objects, spirv).tolist() == [2, 4]


@needs_spirv_tools
def test_spirv_from_another_compiler_with_its_own_entry_name(manager):
    text = b"""OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %start "start"
        OpExecutionMode %start LocalSize 1 1 1
        OpDecorate %array ArrayStride 4
        OpMemberDecorate %block 0 Offset 0
        OpDecorate %block BufferBlock
        OpDecorate %out DescriptorSet 0
        OpDecorate %out Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %array = OpTypeRuntimeArray %int
        %block = OpTypeStruct %array
        %to_block = OpTypePointer Uniform %block
        %to_int = OpTypePointer Uniform %int
        %out = OpVariable %to_block Uniform
        %zero = OpConstant %int 0
        %seven = OpConstant %int 7
        %start = OpFunction %void None %fn
        %label = OpLabel
        %first = OpAccessChain %to_int %out %zero %zero
        OpStore %first %seven
        OpReturn
        OpFunctionEnd"""
    spirv = spirv_tool("spirv-as", "--target-env", "vulkan1.0", given=text)
    assert run(manager, [manager.tensor_t(np.int32([0]))], np.frombuffer(spirv, np.uint32))[0] == 7


def test_writes_are_found_without_qualifiers():
    glsl = shader(
        "b[i] = a[i] + a.length(); atomicAdd(c[0], 1); modf(b[i], d[0]); helper();",
        *("float a", "float b", "int c", "float d"),
        head="layout(binding = 4, r32f) uniform image2D e;"
        "layout(binding = 5, r32f) uniform image2D f;"
        "void helper() { imageStore(f, ivec2(0), imageLoad(e, imageSize(e) - 1)); }",
    )
    slots = reflect(kp.compile_source(glsl)).slots
    assert all(slot.used for slot in slots)
    assert {slot.binding for slot in slots if slot.written} == {1, 2, 3, 5}


@pytest.mark.parametrize(
    ("members", "size"),
    [
        ("vec3 v;", 12),
        ("float f; vec3 v;", 28),
        ("mat3 m;", 44),
        ("vec2 v[3];", 24),
        ("layout(offset = 16) int n;", 20),
    ],
)
def test_the_size_of_a_push_block_follows_its_layout(members, size):
    glsl = shader("", head=f"layout(push_constant) uniform P {{ {members} }};")
    assert reflect(kp.compile_source(glsl)).push.size == size


@pytest.mark.parametrize(
    ("head", "body", "message"),
    [
        ("layout(binding = 2) buffer X { float x; };", "x = 1;", "binding 2, but got 1 objects"),
        ("layout(set = 1, binding = 0) buffer X { float x; };", "x = 1;", "descriptor set 1"),
        ("layout(binding = 0) uniform X { float x; };", "float y = x;", "a uniform block"),
        ("layout(binding = 0) uniform sampler2D x;", "textureSize(x, 0);", "a sampler"),
        ("layout(binding = 0) buffer X { float y; } x[2];", "x[1].y = 1;", "array of descriptors"),
        ("layout(binding = 0, r32f) uniform image3D x;", "imageSize(x);", "not a plain 2D"),
        ("layout(binding = 0, r32f) uniform image2D x;", "imageSize(x);", "Pass an image"),
        ("shared float x[1 << 20];", "x[i] = 1;", "4,194,304 bytes of shared memory"),
        (
            "layout(push_constant) uniform P { float x[2048]; };",
            "float y = x[i];",
            "8,192 bytes of push",
        ),
    ],
)
def test_a_shader_that_does_not_fit_is_refused(manager, head, body, message):
    with pytest.raises(ShaderError, match=message):
        manager.algorithm([manager.tensor([0])], shader(body, head=head))


def test_an_image_is_refused_where_a_buffer_belongs(manager):
    with pytest.raises(ShaderError, match="Pass a tensor"):
        manager.algorithm([manager.image([0], 1, 1, 1)], INCREMENT)


def test_specialised_sizes_are_checked_against_the_limits(manager):
    head = "layout(constant_id = 1) const uint n = 1; shared float s[n * 2];"
    glsl = shader(
        "s[0] = 1; a[i] = gl_WorkGroupSize.x;",
        "float a",
        head=head,
        local_size="local_size_x_id = 0",
    )
    tensor = manager.tensor([0] * 4)
    assert run(manager, [tensor], glsl, [1], np.uint32([4, 8])).tolist() == [4] * 4
    assert run(manager, [tensor], glsl, [2], [2]).tolist() == [2] * 4
    for constants, message in (
        (np.uint32([1 << 20]), r"local size is \(1048576, 1, 1\)"),
        (np.uint32([0]), r"local size is \(0, 1, 1\)"),
        (np.uint32([4, 1 << 20]), "8,388,608 bytes of shared memory"),
        (np.float64([4]), "Pass a 32-bit value"),
    ):
        with pytest.raises(ShaderError, match=message):
            manager.algorithm([tensor], glsl, [1], constants)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"group_invocations": 7}, "7 invocations in all"),
        ({"bound_buffers": 1}, "2 tensors"),
        ({"buffer_range": 8}, "12 bytes in one tensor"),
        ({"group_count": (2, 2, 2)}, "by default one for each element"),
    ],
)
def test_the_devices_limits_are_checked(manager, limits, message):
    lower_limits(manager, **limits)
    glsl = COPY.replace("local_size_x = 1", "local_size_x = 4, local_size_y = 2")
    with pytest.raises(UsageError, match=message):
        manager.algorithm([manager.tensor([1, 2, 3])] * 2, glsl)


@pytest.mark.parametrize("axis", range(3))
def test_too_many_groups_on_an_axis_are_refused(manager, axis):
    workgroup = [1, 1, 1]
    workgroup[axis] = manager.get_device_properties()["max_work_group_count"][axis] + 1
    with pytest.raises(UsageError, match="allows at most"):
        manager.algorithm([manager.tensor([0])], INCREMENT, workgroup)


@pytest.mark.parametrize("workgroup", [[-1], [1.5], [1, 1, 1, 1], 4, ["a"]])
def test_a_malformed_workgroup_is_refused(manager, workgroup):
    with pytest.raises(UsageError, match="workgroup"):
        manager.algorithm([manager.tensor([0])], INCREMENT, workgroup)


def test_a_capability_that_the_device_lacks_is_named(manager):
    context, tensor = manager._context, manager.tensor([0])
    context.enabled = dataclasses.replace(context.enabled, features=frozenset(), minor_version=1)
    lower_limits(manager, subgroup_operations=1)
    head = "#extension GL_KHR_shader_subgroup_arithmetic : require"
    for code, message in (
        (shader("a[i] = 1;", "double a"), "capability Float64"),
        (shader("a[i] = subgroupAdd(1.0);", "float a", head=head), "GroupNonUniformArithmetic"),
        (kp.compile_source(INCREMENT, target="vulkan1.2"), "SPIR-V 1.5"),
    ):
        with pytest.raises(ShaderError, match=message):
            manager.algorithm([tensor], code)


def test_bytes_that_are_not_whole_spirv_are_refused(manager):
    tensor, spirv = manager.tensor([0]), kp.compile_source(INCREMENT)
    vertex = spirv.replace(b"\x0f\x00\x06\x00\x05", b"\x0f\x00\x06\x00\x00")
    cut = [spirv[:length] for length in range(len(spirv))]
    for code in (*cut, INCREMENT.encode(), spirv + bytes(4), vertex, None, 5, [1, 2]):
        with pytest.raises(ShaderError, match="SPIR-V"):
            manager.algorithm([tensor], code)
    assert run(manager, [tensor], spirv).tolist() == [1]


def test_writes_out_of_bounds_leave_the_neighbours_alone(manager):
    tensors = [manager.tensor([0] * 4, kp.host) for _ in range(8)]
    run(manager, tensors[:1], INCREMENT, [4096])
    assert not any(tensor.data().any() for tensor in tensors[1:])


def test_pipelines_are_shared_between_algorithms(manager):
    first, second = (manager.algorithm([manager.tensor([0])], INCREMENT) for _ in range(2))
    assert first._kernel.binding.pipeline is second._kernel.binding.pipeline
