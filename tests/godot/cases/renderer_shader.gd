extends "shader.gd"
## KomputeShader on the renderer's device, with no Python.


func test_all():
	await test_buffers_stay_on_the_device_between_runs()
	for other in [
		test_awaited_calls_take_effect_in_order,
		test_every_packed_array_comes_back_as_it_went,
		test_constants_keep_their_types,
		test_constants_take_the_shaders_types,
		test_a_buffer_of_another_type_is_refused,
		test_awaits_end_when_the_node_is_freed,
		_a_readback_follows_its_dispatch,
		_mistakes_are_explained,
		test_quitting_while_a_shader_runs,
	]:
		events = []
		await other.call()


func test_buffers_do_not_follow_a_change_of_back_end():
	make("a[i] += 1;").set_buffer(0, floats([1]))
	for next in ["renderer", "vulkan"]:
		shader.run(1)
		shader.device = next
		check_refused(shader.run(1), "clear_buffers()")
		shader.clear_buffers()
		shader.set_buffer(0, floats([5]))
		shader.run(1)
		check_equal(shader.get_buffer(0), floats([6]))


func test_no_device():
	make("a[i] += 1;").set_buffer(0, floats([1]))
	check_refused(await shader.run_async(1), "no RenderingDevice")
	shader.clear_buffers()
	await frames(3)


func _a_readback_follows_its_dispatch():
	var large := floats([])
	large.resize(100_000)
	make("a[a.length() - 1 - i] += 1;").set_buffer(0, large)
	var readings := []
	for turn in 4:
		shader.run_async(1)
		shader.get_buffer_async(0).connect(func(values): readings.append(values[-1]))
	await shader.run_async(1)
	check_equal(readings, [1.0, 2.0, 3.0, 4.0])


func _mistakes_are_explained():
	make("a[i] *= x;", ["float a"], SCALE + "layout(constant_id = 0) const float s = 1;")
	var good := shader.code
	check_refused(shader.run(1, [2.0]), "Buffer 0 is not set")
	shader.set_buffer(0, floats([1]))
	check_refused(shader.run(Vector3i(1, 1, 1 << 30), [2.0]), "allows at most")
	check_refused(shader.run(1), "has 4 bytes, but got 0")
	check_refused(shader.run(1, [1.0, Vector4.ONE]), "has 4 bytes, but got 32")
	shader.specialization_constants = [Vector2.ONE]
	check_refused(shader.run(1, [2.0]), "is float32 in the shader, but vec2 was given")
	shader.specialization_constants = []
	shader.code = good.replace("*= x", "*= y")
	check_refused(await shader.run_async(1, [2.0]), "'y' : undeclared")
	shader.code = good.replace(SCALE, "layout(binding = 1) uniform U { float x; };")
	check_refused(shader.run(1), "Binding 1 is not a storage buffer")
	shader.code = ""
	var whole := FileAccess.get_file_as_bytes("res://add.spv")
	for bad in [
		[whole.slice(4), "not SPIR-V"],
		[whole.slice(0, -4), "cut short"],
		[whole.slice(0, 99), "cut short"]
	]:
		shader.spirv = bad[0]
		check_refused(shader.run(1), bad[1])
	shader.spirv = whole
	check(shader.run(1), "it runs at last")
	check_equal(shader.get_buffer(0), floats([2]))
