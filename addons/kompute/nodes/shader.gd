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

const ShaderValues := preload("shader_values.gd")
const ShaderAnswer := preload("shader_answer.gd")
const _ONE_SOURCE := "Set exactly one of shader_file, code and spirv."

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
## [code]"renderer"[/code], Godot's own. Those and [code]"vulkan:N"[/code] are obeyed or refused.
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,vulkan,renderer") var device := "auto"

## SPIR-V from any compiler.
var spirv := PackedByteArray()

var _types: Dictionary[int, int] = {}
# Data waits here until a call has taken it to the device, so a failed call loses none.
var _uploads: Dictionary[int, Array] = {}
var _last_version := 0
var _clearings := 0
var _awaited_calls := 0
var _runs: Array[ShaderAnswer] = []
var _last_warnings := []


# A freed node cannot emit, so whoever awaits its finished signal is moved to the run itself.
func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _runs:
		for connection in finished.get_connections():
			if connection.callable.get_method() == _link.AWAIT_CALLBACK:
				_runs[0].given.connect(connection.callable, CONNECT_ONE_SHOT)


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := super()
	if _sources().size() != 1:
		warnings.append(_ONE_SOURCE)
	return warnings


## Fills the storage buffer at a binding of set 0 with a copy of a packed array of numbers, vectors
## or colours. It returns at once; the data travels with the next run.
func set_buffer(binding: int, data: Variant) -> bool:
	if binding < 0:
		_fail("The binding is %d. Bindings count from 0." % binding)
	elif typeof(data) not in ShaderValues.ELEMENTS:
		var found := type_string(typeof(data))
		_fail("Buffer %d is of type %s. Pass a packed array of numbers." % [binding, found])
	elif data.is_empty():
		_fail("Buffer %d is empty. Resize it to what the shader writes." % binding)
	else:
		_last_version += 1
		_uploads[binding] = [_last_version, data.duplicate()]
		_types[binding] = typeof(data)
		return true
	return false


## What a buffer holds now, in the kind of array that it was set with. It is empty on failure.
func get_buffer(binding: int) -> Variant:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	var bytes: Variant = _call_now("shader.read", _read_arguments(binding))
	return _as_array(bytes, type)


## Like [method get_buffer], on the worker. Await the result.
func get_buffer_async(binding: int) -> Signal:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	return _call_later("shader.read_async", _read_arguments(binding), _as_array.bind(type)).given


## Frees every buffer, once the calls that are under way have ended.
func clear_buffers() -> void:
	_types.clear()
	_uploads.clear()
	_clearings += 1
	if _link:
		_link.request_async("shader.clear", [_clearings], null)


## Runs the shader, waits, and returns whether it ran. [param groups] counts workgroups, as an
## [int], a [Vector2i] or a [Vector3i]. [param push_constants] has a value for each member of the
## block, of that member's type, or is the block's bytes.
func run(groups: Variant, push_constants: Variant = []) -> bool:
	var warnings: Variant = _call_now("shader.run", _run_arguments(groups, push_constants))
	_warn(warnings)
	return warnings != null


## Like [method run], on the worker. Await its result, or [signal finished].
func run_async(groups: Variant, push_constants: Variant = []) -> Signal:
	var answer := _call_later("shader.run_async", _run_arguments(groups, push_constants), _has_run)
	_runs.append(answer)
	answer.given.connect(_on_run_ended)
	return answer.given


## Whether an awaited call is under way. Blocking calls are refused until it has ended.
func is_running() -> bool:
	return _awaited_calls > 0


func _why_python_is_needed() -> String:
	if "#include" in code:
		return "Its code has an #include. Put the code in a .glsl file, and set shader_file."
	return _why_device_needs_python(device)


func _sources() -> Array:
	return [shader_file, code, spirv].filter(func(source: Variant) -> bool: return not not source)


func _run_arguments(groups: Variant, push_constants: Variant) -> Array:
	if _sources().size() != 1:
		return _refusal(_ONE_SOURCE)
	var shader: Variant = code if code else spirv.duplicate() as Variant
	if shader_file:
		var is_plain := shader_file.get_version_list() == ([&""] as Array[StringName])
		var compiled := shader_file.get_spirv() if is_plain else RDShaderSPIRV.new()
		shader = compiled.bytecode_compute
		if shader.is_empty():
			var cause := shader_file.base_error + compiled.compile_error_compute
			return _refusal(
				(
					"shader_file has no compute stage. Give it one #[compute] section that compiles, "
					+ ("and no #[versions]. " + cause).strip_edges()
				)
			)
	var request := {
		"groups": ShaderValues.pack_groups(groups),
		"push": ShaderValues.pack_constants(push_constants, "push constant"),
		"constants":
		ShaderValues.pack_constants(specialization_constants, "specialization constant"),
	}
	for value: Variant in request.values():
		if value is String:
			return _refusal(value)
	request.merge({"shader": shader, "project": ProjectSettings.globalize_path("res://")})
	return [_clearings, device, ShaderValues.pack_uploads.bind(_uploads.duplicate()), request]


func _read_arguments(binding: int) -> Array:
	if binding not in _types:
		return _refusal("Buffer %d is not set. Call set_buffer() first." % binding)
	var uploads := ShaderValues.pack_uploads.bind(_uploads.duplicate())
	return [_clearings, device, uploads, binding, ShaderValues.ELEMENTS[_types[binding]]]


func _call_now(operation: String, arguments: Array) -> Variant:
	# It would overtake the awaited calls, or stall the frame until the worker got to them.
	if is_running():
		_fail("An awaited call is still running. Await it first, or use the _async methods.")
		return null
	var result: Variant = _request(operation, arguments, null)
	if result != null:
		_uploads.clear()
	return result


func _call_later(operation: String, arguments: Array, convert: Callable) -> ShaderAnswer:
	var answer := ShaderAnswer.new()
	var reply: Signal = _linked().request_async(operation, arguments, null)
	_awaited_calls += 1
	reply.connect(_on_call_ended.bind(_last_version))
	# This holds no reference to the node, so an await ends even if the node is freed.
	reply.connect(_relay.bind(answer, convert))
	return answer


func _on_call_ended(result: Variant, version: int) -> void:
	_awaited_calls -= 1
	if result is Array:
		_warn(result)
	for binding: int in _uploads.keys():
		if result != null and _uploads[binding][0] <= version:
			_uploads.erase(binding)


func _on_run_ended(ok: bool) -> void:
	_runs.pop_front()
	finished.emit(ok)


# A run in every frame warns once.
func _warn(warnings: Variant) -> void:
	if warnings and warnings != _last_warnings:
		_last_warnings = warnings
		push_warning("KomputeShader %s: %s" % [name, " ".join(warnings)])


static func _refusal(cause: String) -> Array:
	return [str.bind(cause)]


static func _relay(value: Variant, answer: ShaderAnswer, convert: Callable) -> void:
	answer.given.emit(convert.call(value))


static func _has_run(warnings: Variant) -> bool:
	return warnings is Array


static func _as_array(bytes: Variant, type: int) -> Variant:
	return ShaderValues.unpack(bytes if bytes else PackedByteArray(), type)
