extends "case.gd"
## KomputeShader.

const ShaderNode := preload("res://addons/kompute/nodes/shader.gd")
const SCALE := "layout(push_constant) uniform P { float x; };"

var shader: ShaderNode


func renew_model():
	super()
	if is_instance_valid(shader):
		shader.free()


func make(body: String, arrays := ["float a"], head := "") -> ShaderNode:
	shader = ShaderNode.new()
	shader.name = "Shader"
	shader.code = "#version 450\n%s\nlayout(local_size_x = 1) in;\n" % head
	for binding in arrays.size():
		var parts := [binding, binding, arrays[binding]]
		shader.code += "layout(std430, binding = %d) buffer B%d { %s[]; };\n" % parts
	shader.code += "void main() {\nuint i = gl_GlobalInvocationID.x;\n%s\n}\n" % body
	add_child(shader, true)
	return shader


func floats(values: Array) -> PackedFloat32Array:
	return PackedFloat32Array(values)


func check_refused(ok: bool, pattern: String):
	var message := shader.get_last_error()
	print("EXPECTED ", message.get_slice("\n", 0))
	check(not ok, "refused: " + pattern)
	check("/root/Case/Shader" in message and pattern in message, "%s: %s" % [pattern, message])


func test_buffers_stay_on_the_device_between_runs():
	make("a[i] *= x;", ["float a"], SCALE)
	var data := floats([1, 2, 3])
	shader.set_buffer(0, data)
	data.fill(0)
	check_equal(shader.get_buffer(0), floats([1, 2, 3]))
	check(shader.run(3, [10.0]) and shader.run(2, floats([2]).to_byte_array()), "it runs")
	check_equal(shader.get_buffer(0), floats([20, 40, 30]))
	shader.set_buffer(0, floats([5]))
	shader.code = shader.code.replace("*=", "+=")
	shader.run(1, floats([1]))
	check_equal(shader.get_buffer(0), floats([6]))


func test_awaited_calls_take_effect_in_order():
	var slow := "float s = i; for (int n = 0; n < 50000; n++) s = sin(s); if (s > 2) a[0] = s;"
	make(slow + "if (i == 0) a[0] = a[0] * 10 + x;", ["float a"], SCALE)
	shader.finished.connect(events.append)
	shader.set_buffer(0, floats([1]))
	var first_frame := Engine.get_process_frames()
	for digit in [2.0, 3.0, 4.0]:
		shader.run_async(32, [digit])
	shader.get_buffer_async(0).connect(events.append)
	shader.set_buffer(0, floats([7]))
	check_equal(events, [])
	check_refused(shader.run(1, [1.0]), "still running")
	check(await shader.run_async(1, [8.0]), "it runs")
	check(Engine.get_process_frames() > first_frame and not shader.is_running(), "frames go on")
	check_equal(events, [true, true, true, floats([1234]), true])
	check_equal(await shader.get_buffer_async(0), floats([78]))


func test_every_packed_array_comes_back_as_it_went():
	var arrays := {
		"int": PackedInt32Array([1, -2]),
		"double": PackedFloat64Array([0.1, 2]),
		"uvec2": PackedInt64Array([1, 1 << 40]),
		"vec2": PackedVector2Array([Vector2(1, 2), Vector2(3, 4)]),
		"vec3": PackedVector3Array([Vector3(1, 2, 3), Vector3(4, 5, 6)]),
		"vec4": PackedVector4Array([Vector4.ONE, Vector4(1, 2, 3, 4)]),
		"lowp vec4": PackedColorArray([Color.RED, Color.TEAL]),
	}
	for type: String in arrays:
		make("a[0] = a[1];", [type + " a"]).set_buffer(0, arrays[type])
		shader.run(1)
		arrays[type][0] = arrays[type][1]
		check_equal(shader.get_buffer(0), arrays[type])
	make("a[0] += 256;", ["uint a"]).set_buffer(0, PackedByteArray([1, 2, 3, 4, 5]))
	shader.run(1)
	check_equal(shader.get_buffer(0), PackedByteArray([1, 3, 3, 4, 5]))


func test_constants_keep_their_types():
	var head := "layout(push_constant) uniform P { int n; vec3 v; bool b; ivec2 c; uint u; };"
	head += "layout(constant_id = 0) const int s = 0; layout(constant_id = 1) const float t = 0;"
	var body := "a[0] = vec4(n, v.z, b, c.y); a[1] = vec4(u >> 28, s, t, gl_NumWorkGroups.y);"
	make(body, ["vec4 a"], head).set_buffer(0, PackedVector4Array([Vector4.ZERO, Vector4.ZERO]))
	for value in [6, 7]:
		shader.specialization_constants = [value, 0.5]
		shader.run(Vector2i(1, 3), [-1, Vector3(0, 0, 2), true, Vector2i(0, 4), 0xF0000000])
		var expected := PackedVector4Array([Vector4(-1, 2, 1, 4), Vector4(15, value, 0.5, 3)])
		check_equal(shader.get_buffer(0), expected)


func test_constants_take_the_shaders_types():
	var head := "layout(push_constant) uniform P { float x; int n[2]; ivec2 c; vec3 v; };"
	head += "layout(constant_id = 0) const int s = 0; layout(constant_id = 1) const float t = 0;"
	var body := "a[0] = x; a[1] = n[1] - 123456780; a[2] = c.y; a[3] = v.z; a[4] = s; a[5] = t;"
	make(body, ["float a"], head).set_buffer(0, floats(range(6)))
	shader.specialization_constants = [5.0, 6]
	shader.run(1, [10, 0.0, 123456789.0, Vector2(0, -3), Color(0, 0, 4)])
	check_equal(shader.get_buffer(0), floats([10, 9, -3, 4, 5, 6]))
	var push := [1, 0, 2.5, Vector2i.ZERO, Vector3i(0, 0, 7)]
	check_refused(shader.run(1, push), "at byte 8 is int32 in the shader, but got 2.5")
	push[2] = 123456780
	shader.run(1, push)
	shader.specialization_constants = [0.5, 6]
	check_refused(shader.run(1, push), "constant 0 is int32 in the shader, but got 0.5")
	check_equal(shader.get_buffer(0), floats([1, 0, 0, 7, 5, 6]))


func test_a_buffer_of_another_type_is_refused():
	for wrong in [
		["float", PackedInt32Array([1]), "holds float32"],
		["vec2", PackedFloat64Array([1]), "holds float32"],
		["uint", floats([1]), "holds uint32"],
		["int", PackedInt64Array([1]), "holds int32"],
	]:
		make("a[i] += 1;", [wrong[0] + " a"]).set_buffer(0, wrong[1])
		check_refused(shader.run(1), wrong[2])
		check_equal(shader.get_buffer(0), wrong[1])
	make("a[i] += 1;", ["uint a", "float unused"]).set_buffer(0, floats([0]).to_byte_array())
	shader.set_buffer(1, PackedInt32Array([1]))
	shader.run(1)
	check_equal(shader.get_buffer(0), PackedByteArray([1, 0, 0, 0]))


func test_mistakes_are_explained_and_lose_no_data():
	make("a[i] *= x;", ["float a"], SCALE).set_buffer(0, floats([1]))
	var good := shader.code
	check_refused(shader.set_buffer(0, [1.0]), "packed array")
	check_refused(shader.set_buffer(0, floats([])), "is empty")
	check_refused(shader.set_buffer(-1, floats([1])), "count from 0")
	check_refused(not shader.get_buffer(3).is_empty(), "Buffer 3 is not set")
	shader.device = "cpu"
	check_refused(shader.run(1, [2.0]), "only on Vulkan")
	shader.device = "vulkan"
	check_refused(shader.run(0, [2.0]), "at least 1")
	check_refused(shader.run(Vector3i(1, 1, 1 << 30), [2.0]), "allows at most")
	check_refused(shader.run(1), "has 4 bytes, but got 0")
	check_refused(shader.run(1, [2.0, 2.0]), "has 4 bytes, but got 8")
	check_refused(shader.run(1, ["2"]), "of type String")
	shader.code = good.replace("*= x", "*= y")
	check_refused(await shader.run_async(1, [2.0]), "7 | a[i] *= y;")
	shader.spirv = PackedByteArray([1, 2, 3, 4])
	check_refused(await shader.run_async(1, [2.0]), "exactly one")
	shader.code = ""
	check_refused(shader.run(1, [2.0]), "not SPIR-V")
	shader.spirv.clear()
	shader.code = good
	check(shader.run(1, [2.0]), "it runs at last")
	check_equal(shader.get_buffer(0), floats([2]))
	shader.set_buffer(2, floats([1]))
	check_refused(shader.run(1, [2.0]), "buffer 1 is not")


func test_clearing_frees_the_buffers_and_the_choice_of_device():
	make("a[i] += 1;").set_buffer(0, floats([1]))
	shader.run(1)
	shader.device = "vulkan:0"
	check_refused(shader.run(1), "clear_buffers()")
	shader.clear_buffers()
	check_refused(shader.run(1), "got 0 objects")
	shader.set_buffer(0, floats([5]))
	shader.run(1)
	await frames(5)
	check_equal(await shader.get_buffer_async(0), floats([6]))


func test_awaits_end_when_the_node_is_freed():
	make("a[i] += 1;").set_buffer(0, floats([1]))
	shader.run_async(1)
	shader.get_buffer_async(0).connect(events.append)
	shader.queue_free()
	check(await shader.finished, "the run ends")
	while events.is_empty():
		await frames(1)
	check_equal(events, [floats([2])])


func test_quitting_while_a_shader_runs():
	make("for (int n = 0; n < 50000; n++) a[i] = sin(a[i] + 1);").set_buffer(0, floats(range(500)))
	shader.run(1)
	for count in 3:
		shader.run_async(500)
	await frames(2)
	check_equal(shader.get_last_error(), "")


func test_code_takes_includes_and_godots_marker():
	FileAccess.open("res://value.glslinc", FileAccess.WRITE).store_line("#define VALUE 9")
	make("a[i] = VALUE;", ["float a"], '#include "value.glslinc"').set_buffer(0, floats([0]))
	shader.code = "#[compute]\n" + shader.code
	shader.run(1)
	check_equal(shader.get_buffer(0), floats([9]))


func test_spirv_needs_no_compiler():
	make("").code = ""
	shader.spirv = FileAccess.get_file_as_bytes("res://add.spv")
	shader.set_buffer(0, floats([0]))
	for count in 2:
		shader.run(1, [1.0])
	check_equal(shader.get_buffer(0), floats([2]))


func test_without_vulkan():
	make("a[i] += 1;").set_buffer(0, floats([1]))
	shader.run_async(1)
	check_refused(await shader.finished, "Shaders need Vulkan")
