@tool
extends "module.gd"
## The operations behind KomputeShader. bridge/shader.py has their twins.
##
## Blocking and awaited calls share the buffers, so both use the renderer's own device.

const Interface := preload("../interface.gd")
const Step := preload("../step.gd")
const MOST_PUSH_BYTES := 128
const GROUP_LIMITS: Array[RenderingDevice.Limit] = [
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_X,
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_Y,
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_Z,
]


## One node's buffers and shader.
class Session:
	var clearings: int
	var executor: Executor
	## For each binding, the version of its data, and its size before and after padding.
	var buffers := {}
	## The calls that are under way, in the order in which they must end.
	var turns: Array[Task] = []
	var source: Variant
	var shader: RID
	var interface: Interface
	## The latest dispatch, and what it was bound to.
	var bound: Step
	var bound_to := []


func do_run_async(
	task: Task, handle: int, clearings: int, _device: String, uploads: Array, request: Dictionary
) -> Variant:
	var session := _session(task, handle, clearings, uploads)
	var step := _step(task, session, request) if session else null
	if step:
		session.executor.run_step(step)
	# A read is the only way to learn that the GPU has got that far.
	await _in_turn(task, session, [["0", 0, 4]] if step else [])
	return []


func do_read_async(
	task: Task,
	handle: int,
	clearings: int,
	_device: String,
	uploads: Array,
	binding: int,
	kind: String
) -> Variant:
	var session := _session(task, handle, clearings, uploads)
	var sizes: Array = session.buffers[binding] if session else []
	var bytes := await _in_turn(task, session, [[str(binding), 0, sizes[2]]] if session else [])
	if bytes.is_empty():
		return null
	return Floats.columns(bytes, 4, 0, 3) if kind == "vec3" else bytes.slice(0, sizes[1])


func do_run(task: Task, ...arguments: Array) -> Variant:
	return await do_run_async.callv([task] + arguments)


func do_read(task: Task, ...arguments: Array) -> Variant:
	return await do_read_async.callv([task] + arguments)


# A blocking call can overtake this, so a session knows how many clearings came before it.
func do_clear(_task: Task, handle: int, clearings: int) -> void:
	var session: Session = _player.held(handle)
	if session and session.clearings < clearings:
		_player.hold(handle, null)


func _session(task: Task, handle: int, clearings: int, uploads: Array) -> Session:
	if task.is_blocking and not Thread.is_main_thread():
		return task.fail("A shader blocks only on the main thread. Await an _async call instead.")
	do_clear(task, handle, clearings)
	var session: Session = _player.held(handle)
	if not session:
		session = Session.new()
		session.clearings = clearings
		session.executor = Executor.new(_player.renderer)
		_player.hold(handle, session)
	for upload: Array in uploads:
		if not _store.callv([session] + upload):
			return task.fail("The device has no room for buffer %d. Use less data." % upload[0])
	return session


func _store(
	session: Session, binding: int, version: int, kind: String, data: PackedByteArray
) -> bool:
	var old: Array = session.buffers.get(binding, [0, 0, 0])
	# A node repeats an upload until it hears that a call with it succeeded.
	if old[0] == version:
		return true
	# Each vec3 takes the room of a vec4.
	var bytes := Floats.joined([[data, 3, 0]], 4) if kind == "vec3" else data.duplicate()
	bytes.resize((bytes.size() + 3) & ~3)
	if bytes.size() == old[2] and bytes.size() <= Executor.TRANSFER_BYTES:
		session.executor.write(str(binding), bytes)
	elif not session.executor.fill(str(binding), bytes):
		return false
	session.buffers[binding] = [version, data.size(), bytes.size()]
	return true


func _in_turn(task: Task, session: Session, regions: Array) -> PackedByteArray:
	if not session:
		return []
	var reading := session.executor.read(regions) if regions else null
	if task.is_blocking:
		session.executor.finish()
	session.turns.append(task)
	var has_come := reading != null and await task.wait_for(reading, _player.renderer)
	while session.turns[0] != task and not task.is_cancelled:
		await task.resumed
	session.turns.erase(task)
	return reading.parts[0] if has_come else PackedByteArray()


func _step(task: Task, session: Session, request: Dictionary) -> Step:
	if not _compile(task, session, request.shader):
		return null
	var push := _laid_out(request.push)
	var problem := _misfit(session, request, push.size())
	if problem:
		return task.fail(problem)
	var constants: Array = request.constants.map(func(pair: Array) -> Variant: return pair[1])
	var buffers := range(session.buffers.size()).map(str).map(session.executor.buffer)
	if session.bound_to != [session.shader, constants, buffers]:
		session.bound = Step.new()
		session.bound.bind(_player.renderer, session.shader, constants, buffers)
		session.bound_to = [session.shader, constants, buffers]
	if not session.bound.is_valid():
		return task.fail("The renderer's device refused the shader. Godot's log says why.")
	var step := Step.new()
	step.bind_like(session.bound)
	step.push = push + Floats.zeros(posmod(-push.size(), 16))
	step.groups = Vector3i(request.groups[0], request.groups[1], request.groups[2])
	return step


func _compile(task: Task, session: Session, source: Variant) -> bool:
	if typeof(source) == typeof(session.source) and source == session.source:
		return true
	var spirv: PackedByteArray = source if source is PackedByteArray else PackedByteArray()
	if source is String:
		var text := RDShaderSource.new()
		# Godot's own shader files begin with this marker, which is not GLSL.
		text.source_compute = source.replace("#[compute]", "")
		var compiled := _player.renderer.rd.shader_compile_spirv_from_source(text, false)
		if compiled.compile_error_compute:
			var cause := " ".join(compiled.compile_error_compute.split("\n", false))
			task.fail("The shader does not compile. " + cause)
		spirv = compiled.bytecode_compute
	var interface := Interface.new(spirv)
	if interface.problem:
		task.fail(interface.problem)
	elif interface.buffer_count == 0 or interface.push_bytes > MOST_PUSH_BYTES:
		task.fail(
			"The renderer needs at least one buffer, and at most 128 bytes of push constants."
		)
	else:
		session.source = source
		session.interface = interface
		session.shader = _player.renderer.shader(spirv)
	return not task.has_failed()


func _misfit(session: Session, request: Dictionary, push_bytes: int) -> String:
	var interface := session.interface
	for binding in maxi(interface.buffer_count, session.buffers.size()):
		if binding not in session.buffers:
			return "Buffer %d is not set. Call set_buffer() for every binding from 0 up." % binding
	if push_bytes < interface.push_bytes or push_bytes > (interface.push_bytes + 15) & ~15:
		var message := "The shader's push constant block has %d bytes, but got %d."
		return message % [interface.push_bytes, push_bytes]
	for id: int in request.constants.size():
		var given: String = request.constants[id][0]
		if given != interface.constants.get(id, "absent"):
			var message := "Specialization constant %d is %s in the shader, but %s was given."
			return message % [id, interface.constants.get(id, "absent"), given]
	for axis in 3:
		var most := _player.renderer.rd.limit_get(GROUP_LIMITS[axis])
		if request.groups[axis] > most:
			return "The groups are %s, but the device allows at most %d." % [request.groups, most]
	return ""


# The members of a std430 block.
static func _laid_out(constants: Array) -> PackedByteArray:
	var bytes := PackedByteArray()
	for pair: Array in constants:
		if pair[0] == "bytes":
			return pair[1]
		var values: Array = pair[1] if pair[1] is Array else [pair[1]]
		bytes.resize(bytes.size() + posmod(-bytes.size(), 4 * nearest_po2(values.size())))
		if pair[0] == "float" or pair[0].begins_with("vec"):
			bytes.append_array(PackedFloat32Array(values).to_byte_array())
		else:
			bytes.append_array(PackedInt32Array(values).to_byte_array())
	return bytes
