@tool
extends RefCounted
## A user's shader and its buffers, on the addon's own device. One thread at a time may use it.

const Device := preload("device.gd")
const Floats := preload("../../values/floats.gd")
const Job := preload("job.gd")
const Program := preload("program.gd")
const Result := preload("../../values/result.gd")
const ShaderCall := preload("../shader_call.gd")
const ShaderValues := preload("shader_values.gd")
const SpirvInterface := preload("spirv_interface.gd")
const Step := preload("step.gd")
const GROUP_LIMITS: Array[RenderingDevice.Limit] = [
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_X,
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_Y,
	RenderingDevice.LIMIT_MAX_COMPUTE_WORKGROUP_COUNT_Z,
]


class Buffer:
	var id: RID
	var version: int
	var kind: String
	## Its bytes, before and after padding.
	var size: int
	var room: int


var _device: Device
var _buffers: Dictionary[int, Buffer] = {}
var _source: Variant
var _spirv: PackedByteArray
var _interface: SpirvInterface
# The latest dispatch, and what it was bound to. The next may share its uniform set.
var _bound: Step
var _bound_to := []


func _init(device: Device) -> void:
	_device = device


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_device.discard(_buffers.values().map(func(buffer: Buffer) -> RID: return buffer.id))


## The size in which a Godot takes a block of push constants. Before 4.7 it rounds that up.
static func push_size(declared: int, godot_version: int) -> int:
	return declared if godot_version >= 0x040700 else (declared + 15) & ~15


## They go in one submission.
func perform(calls: Array[ShaderCall]) -> void:
	var job := Job.new(_device)
	var replaced: Array[RID] = []
	var reads: Dictionary[ShaderCall, Array] = {}
	for work in calls:
		work.result = _store(job, work.uploads, replaced)
		if work.source != null and not work.result.failed:
			work.result = _run(job, work)
		elif not work.result.failed:
			var buffer := _buffers[work.binding]
			reads[work] = [[], buffer.size]
			job.read(buffer.id, 0, buffer.room, reads[work][0])
	var done := job.perform(null)
	if replaced:
		_device.discard(replaced)
	for work in calls:
		if done.failed and not work.result.failed:
			work.result = done
		elif work in reads:
			var bytes := Job.joined(reads[work][0])
			var is_padded := work.kind == "vec3"
			work.result.value = (
				Floats.columns(bytes, 4, 0, 3) if is_padded else bytes.slice(0, reads[work][1])
			)


func _store(job: Job, uploads: Dictionary[int, ShaderCall.Upload], replaced: Array[RID]) -> Result:
	for binding in uploads:
		var buffer: Buffer = _buffers.get(binding, Buffer.new())
		# A node repeats an upload until it hears that a call with it succeeded.
		if buffer.version == uploads[binding].version:
			continue
		var data := uploads[binding].bytes()
		# Each vec3 takes the room of a vec4.
		var bytes := (
			Floats.with_width(data, 3, 4) if uploads[binding].kind == "vec3" else data.duplicate()
		)
		bytes.resize((bytes.size() + 3) & ~3)
		if bytes.size() != buffer.room:
			var made := _device.own(_device.rd.storage_buffer_create(bytes.size()))
			if not made.is_valid():
				return Result.failure(
					"The device has no room for buffer %d. Use less data." % binding
				)
			replaced.append(buffer.id)
			buffer.id = made
		job.write(buffer.id, 0, bytes)
		buffer.version = uploads[binding].version
		buffer.kind = uploads[binding].kind
		buffer.size = data.size()
		buffer.room = bytes.size()
		_buffers[binding] = buffer
	return Result.of()


func _run(job: Job, work: ShaderCall) -> Result:
	var problem := _compile(work.source)
	problem = problem if problem else _misfit(work)
	if problem:
		return Result.failure(problem)
	var fitted: Array[Result] = [
		ShaderValues.push_bytes(work.push, _interface),
		ShaderValues.specialization(work.constants, _interface),
	]
	for binding in _buffers:
		fitted.append(ShaderValues.check_buffer(binding, _buffers[binding].kind, _interface))
	for result in fitted:
		if result.failed:
			return result
	var push: PackedByteArray = fitted[0].value
	var constants: Array = fitted[1].value
	var buffers := range(_buffers.size()).map(
		func(binding: int) -> RID: return _buffers[binding].id
	)
	if _bound_to != [_interface, constants, buffers]:
		_bound = Step.new(_device.pipelines.kernel(_spirv, constants), buffers)
		_bound_to = [_interface, constants, buffers]
		_device.pipelines.compile([_bound.kernel])
	if _bound.kernel.problem:
		var refusal := "The renderer's device refused the shader. Godot says: "
		return Result.failure(refusal + _bound.kernel.problem)
	var step := _bound.sharing_bindings()
	push.resize(push_size(_interface.push_bytes, Engine.get_version_info().hex))
	step.push = push
	step.groups = Vector3i(work.groups[0], work.groups[1], work.groups[2])
	job.run(Program.new([step]))
	return Result.of([])


# Returns what is wrong, if anything.
func _compile(source: Variant) -> String:
	if typeof(source) == typeof(_source) and source == _source:
		return ""
	var spirv: PackedByteArray = source if source is PackedByteArray else PackedByteArray()
	if source is String:
		var text := RDShaderSource.new()
		# Godot's own shader files begin with this marker, which is not GLSL.
		text.source_compute = source.replace("#[compute]", "")
		var compiled := _device.rd.shader_compile_spirv_from_source(text, false)
		if compiled.compile_error_compute:
			var cause := " ".join(compiled.compile_error_compute.split("\n", false))
			return "The shader does not compile. " + cause
		spirv = compiled.bytecode_compute
	var interface := SpirvInterface.new(spirv)
	if interface.problem:
		return interface.problem
	if interface.buffer_count == 0 or interface.push_bytes > SpirvInterface.MOST_PUSH_BYTES:
		return "The renderer needs at least one buffer, and at most 128 bytes of push constants."
	_source = source
	_spirv = spirv
	_interface = interface
	return ""


func _misfit(work: ShaderCall) -> String:
	for binding in maxi(_interface.buffer_count, _buffers.size()):
		if binding not in _buffers:
			return "Buffer %d is not set. Call set_buffer() for every binding from 0 up." % binding
	for axis in 3:
		var most := _device.rd.limit_get(GROUP_LIMITS[axis])
		if work.groups[axis] > most:
			return "The groups are %s, but the device allows at most %d." % [work.groups, most]
	return ""
