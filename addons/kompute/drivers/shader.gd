@tool
extends "driver.gd"
## The work behind [KomputeShader]: its buffers' way to the device, and the order of its calls.

const Answer := preload("answer.gd")
const ShaderValues := preload("shader_values.gd")
const ONE_SOURCE := "Set exactly one of shader_file, code and spirv."

var _types: Dictionary[int, int] = {}
# Data waits here until a call has taken it to the device, so a failed call loses none.
var _uploads: Dictionary[int, Array] = {}
var _last_version := 0
var _clearings := 0
var _awaited_calls := 0
var _runs: Array[Answer] = []
var _last_cautions := []


static func warnings(node: Node) -> PackedStringArray:
	return [] if _has_one_source(node) else [ONE_SOURCE]


func close() -> void:
	if _runs:
		Link.move_awaits(_node.finished, _runs[0].given)
	super()


func set_buffer(binding: int, data: Variant) -> bool:
	if binding < 0:
		fail("The binding is %d. Bindings count from 0." % binding)
	elif typeof(data) not in ShaderValues.ELEMENTS:
		var found := type_string(typeof(data))
		fail("Buffer %d is of type %s. Pass a packed array of numbers." % [binding, found])
	elif data.is_empty():
		fail("Buffer %d is empty. Resize it to what the shader writes." % binding)
	else:
		_last_version += 1
		_uploads[binding] = [_last_version, data.duplicate()]
		_types[binding] = typeof(data)
		return true
	return false


func get_buffer(binding: int) -> Variant:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	var bytes: Variant = _call_now("shader.read", _read_arguments(binding))
	return _as_array(bytes, type)


func get_buffer_async(binding: int) -> Signal:
	var type: int = _types.get(binding, TYPE_PACKED_BYTE_ARRAY)
	return _call_later("shader.read_async", _read_arguments(binding), _as_array.bind(type)).given


func clear_buffers() -> void:
	_types.clear()
	_uploads.clear()
	_clearings += 1
	link.request_async("shader.clear", [_clearings], null)


func run(groups: Variant, push_constants: Variant) -> bool:
	var cautions: Variant = _call_now("shader.run", _run_arguments(groups, push_constants))
	_warn(cautions)
	return cautions != null


func run_async(groups: Variant, push_constants: Variant) -> Signal:
	var answer := _call_later("shader.run_async", _run_arguments(groups, push_constants), _has_run)
	_runs.append(answer)
	answer.given.connect(_on_run_ended)
	return answer.given


func is_running() -> bool:
	return _awaited_calls > 0


func _run_arguments(groups: Variant, push_constants: Variant) -> Array:
	if not _has_one_source(_node):
		return _refusal(ONE_SOURCE)
	var shader: Variant = _node.code if _node.code else _node.spirv.duplicate()
	var shader_file: RDShaderFile = _node.shader_file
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
	var settings := {
		"groups": ShaderValues.pack_groups(groups),
		"push": ShaderValues.pack_constants(push_constants, "push constant"),
		"constants":
		ShaderValues.pack_constants(_node.specialization_constants, "specialization constant"),
	}
	for value: Variant in settings.values():
		if value is String:
			return _refusal(value)
	settings.merge({"shader": shader, "project": ProjectSettings.globalize_path("res://")})
	return [
		_clearings, _node.device, ShaderValues.pack_uploads.bind(_uploads.duplicate()), settings
	]


func _read_arguments(binding: int) -> Array:
	if binding not in _types:
		return _refusal("Buffer %d is not set. Call set_buffer() first." % binding)
	var uploads := ShaderValues.pack_uploads.bind(_uploads.duplicate())
	return [_clearings, _node.device, uploads, binding, ShaderValues.ELEMENTS[_types[binding]]]


func _call_now(operation: String, arguments: Array) -> Variant:
	# It would overtake the awaited calls, or stall the frame until the worker got to them.
	if is_running():
		fail("An awaited call is still running. Await it first, or use the _async methods.")
		return null
	var result: Variant = request(operation, arguments, null)
	if result != null:
		_uploads.clear()
	return result


func _call_later(operation: String, arguments: Array, convert: Callable) -> Answer:
	var answer := Answer.new()
	var reply: Signal = link.request_async(operation, arguments, null)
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
	_node.finished.emit(ok)


# A run in every frame warns once.
func _warn(cautions: Variant) -> void:
	if cautions and cautions != _last_cautions:
		_last_cautions = cautions
		push_warning("KomputeShader %s: %s" % [_node.name, " ".join(cautions)])


static func _has_one_source(node: Node) -> bool:
	return (
		int(node.shader_file != null) + int(node.code != "") + int(not node.spirv.is_empty()) == 1
	)


static func _refusal(cause: String) -> Array:
	return [str.bind(cause)]


static func _relay(value: Variant, answer: Answer, convert: Callable) -> void:
	answer.given.emit(convert.call(value))


static func _has_run(cautions: Variant) -> bool:
	return cautions is Array


static func _as_array(bytes: Variant, type: int) -> Variant:
	return ShaderValues.unpack(bytes if bytes else PackedByteArray(), type)
