@tool
extends RefCounted
## One dispatch, ready to be recorded.

const Pipelines := preload("pipelines.gd")
const Step := preload("step.gd")

var kernel: Pipelines.Kernel
var bindings: Array[RDUniform] = []
var push: PackedByteArray
var groups: Vector3i
## Whether it must wait for the dispatches before it.
var waits := true
## Its GPU time in microseconds: as it was baked, and as it is now expected on this device.
var baked_cost := 1.0
var cost := 1.0

# Godot frees uniform sets with no lock, so only the device's own thread may make one. It is in an
# array so that steps can share it.
var _uniforms: Array[RID] = [RID()]


func _init(compiled: Pipelines.Kernel, buffers: Array) -> void:
	kernel = compiled
	rebind(buffers)


## Puts these buffers in the place of all its bindings.
func rebind(buffers: Array) -> void:
	bindings = []
	_uniforms = [RID()]
	for buffer: RID in buffers:
		bind(RenderingDevice.UNIFORM_TYPE_STORAGE_BUFFER, [buffer])


## Fills the next binding of set 0.
func bind(type: RenderingDevice.UniformType, ids: Array[RID]) -> void:
	var uniform := RDUniform.new()
	uniform.uniform_type = type
	uniform.binding = bindings.size()
	for id in ids:
		uniform.add_id(id)
	bindings.append(uniform)


## Another dispatch of the same kernel on the same buffers.
func sharing_bindings() -> Step:
	var step := Step.new(kernel, [])
	step.bindings = bindings
	step._uniforms = _uniforms
	return step


func record(rd: RenderingDevice, list: int) -> void:
	if not _uniforms[0].is_valid():
		_uniforms[0] = rd.uniform_set_create(bindings, kernel.shader, 0)
	rd.compute_list_bind_compute_pipeline(list, kernel.pipeline)
	rd.compute_list_bind_uniform_set(list, _uniforms[0], 0)
	if push:
		rd.compute_list_set_push_constant(list, push, push.size())
	rd.compute_list_dispatch(list, groups.x, groups.y, groups.z)
