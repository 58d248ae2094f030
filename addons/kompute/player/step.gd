@tool
extends RefCounted
## One dispatch, ready to be recorded.

const Device := preload("device.gd")

var pipeline: RID
var uniforms: RID
var push: PackedByteArray
var groups: Vector3i
## Whether it must wait for the dispatches before it.
var waits := true
## A guess at its GPU time in microseconds, or 0 before there is one.
var cost := 0.0


## Each of [param bindings] is a storage buffer's [RID], or an [RDUniform] of another type.
func _init(device: Device, shader: RID, constants: Array, bindings: Array) -> void:
	var listed: Array[RDUniform] = []
	for binding: Variant in bindings:
		var uniform: RDUniform = binding if binding is RDUniform else RDUniform.new()
		if binding is RID:
			uniform.uniform_type = RenderingDevice.UNIFORM_TYPE_STORAGE_BUFFER
			uniform.add_id(binding)
		uniform.binding = listed.size()
		listed.append(uniform)
	if shader.is_valid():
		pipeline = device.pipeline(shader, constants)
		uniforms = device.rd.uniform_set_create(listed, shader, 0)


func is_valid() -> bool:
	return pipeline.is_valid() and uniforms.is_valid()


func record(rd: RenderingDevice, list: int) -> void:
	rd.compute_list_bind_compute_pipeline(list, pipeline)
	rd.compute_list_bind_uniform_set(list, uniforms, 0)
	if push:
		rd.compute_list_set_push_constant(list, push, push.size())
	rd.compute_list_dispatch(list, groups.x, groups.y, groups.z)


## Records it between barriers.
func record_alone(rd: RenderingDevice) -> void:
	record(rd, rd.compute_list_begin())
	rd.compute_list_end()
