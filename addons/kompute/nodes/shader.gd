@tool
@icon("../icons/shader.svg")
class_name KomputeShader
extends "kompute_node.gd"
## Runs your own compute shader over packed arrays, with any renderer and headless too.
##
## [codeblock]
## shader.set_buffer(0, PackedFloat32Array([1, 2, 3]))
## if await shader.run_async(3, [10.0]):
##     print(shader.get_buffer(0))
## [/codeblock]
## Buffers stay on the device from one run to the next. Awaited calls take effect in the order in
## which they were made, and none can be cancelled.

## An imported [code].glsl[/code] file with a compute stage. Players need no compiler for it.
@export var shader_file: RDShaderFile:
	set(value):
		shader_file = value
		update_configuration_warnings()
## GLSL that is compiled when it first runs: by glslang, where [code]#include[/code] starts at the
## project, or on the renderer by Godot, where there is no [code]#include[/code].
@export_multiline var code := "":
	set(value):
		code = value
		update_configuration_warnings()
## The values of the constants with [code]constant_id[/code] 0, 1, 2 and so on.
@export var specialization_constants := []
## [code]"auto"[/code] is [code]"vulkan"[/code], kpcore's strongest device, or without Python
## [code]"renderer"[/code], Godot's own. Those and [code]"vulkan:N"[/code] never fall back: a call
## fails if that device cannot be used.
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,vulkan,renderer") var device := "auto"

## SPIR-V from any compiler.
var spirv := PackedByteArray()


func _get_configuration_warnings() -> PackedStringArray:
	return super() + _recipe().warnings(self)


## Fills the storage buffer at a binding of set 0 with a copy of a packed array of numbers, vectors
## or colours. It returns at once; the data travels with the next run.
func set_buffer(binding: int, data: Variant) -> bool:
	var is_numbers := typeof(data) > TYPE_ARRAY and data is not PackedStringArray
	if is_numbers and binding >= 0 and not data.is_empty():
		_linked().send(&"set_buffer", [binding, data])
		return true
	_host().refuse_buffer(binding, data)
	return false


## What a buffer holds now, in the kind of array that it was set with. It is empty on failure.
func get_buffer(binding: int) -> Variant:
	return _host().get_buffer(binding)


## Like [method get_buffer], on another thread. Await the result.
func get_buffer_async(binding: int) -> Signal:
	return _linked().ask(&"get_buffer_async", [binding])


## Frees every buffer, once the calls that are under way have ended.
func clear_buffers() -> void:
	_interrupt(&"clear_buffers")


## Runs the shader, waits, and returns whether it ran. [param groups] counts workgroups, as an
## [int], a [Vector2i] or a [Vector3i]. [param push_constants] has a value for each member of the
## block, or is the block's bytes.
func run(groups: Variant, push_constants: Variant = []) -> bool:
	return _host().run(groups, push_constants)


## Like [method run], on another thread. Await its result, or [signal finished].
func run_async(groups: Variant, push_constants: Variant = []) -> Signal:
	return _linked().ask(&"run_async", [groups, push_constants])


## Whether an awaited call is under way. Blocking calls are refused until it has ended.
func is_running() -> bool:
	return _link != null and (_link.will_answer or (_has_host() and _link.made.is_running()))


func _family() -> String:
	return "shader"
