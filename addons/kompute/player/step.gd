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

# Godot frees uniform sets with no lock, so only the playing thread may make one.
var _make_uniforms: Callable
var _original: RefCounted


## Gives it a shader, the values of its constants, and a storage buffer for each binding.
func bind(device: Device, shader: RID, constants: Array, buffers: Array) -> void:
	var listed: Array[RDUniform] = []
	for buffer: RID in buffers:
		listed.append(uniform(RenderingDevice.UNIFORM_TYPE_STORAGE_BUFFER, listed.size(), [buffer]))
	if shader.is_valid():
		pipeline = device.pipeline(shader, constants)
		_make_uniforms = device.rd.uniform_set_create.bind(listed, shader, 0)


## Takes another step's shader and buffers.
func bind_like(original: RefCounted) -> void:
	pipeline = original.pipeline
	_original = original


static func uniform(type: RenderingDevice.UniformType, binding: int, ids: Array[RID]) -> RDUniform:
	var made := RDUniform.new()
	made.uniform_type = type
	made.binding = binding
	for id in ids:
		made.add_id(id)
	return made


func is_valid() -> bool:
	return pipeline.is_valid()


func record(rd: RenderingDevice, list: int) -> void:
	rd.compute_list_bind_compute_pipeline(list, pipeline)
	rd.compute_list_bind_uniform_set(list, _uniform_set(), 0)
	if push:
		rd.compute_list_set_push_constant(list, push, push.size())
	rd.compute_list_dispatch(list, groups.x, groups.y, groups.z)


func _uniform_set() -> RID:
	if not uniforms.is_valid():
		uniforms = _original._uniform_set() if _original else _make_uniforms.call()
	return uniforms
