@tool
extends RefCounted
## A user's shader and its buffers, on Kompute's interface. python/bridge/shader.py keeps them.

const Interpreter := preload("interpreter.gd")
const Result := preload("../../values/result.gd")
const ShaderCall := preload("../shader_call.gd")

var _interpreter: Interpreter
var _handle: int


func _init(interpreter: Interpreter) -> void:
	_interpreter = interpreter
	_handle = interpreter.new_handle()


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_interpreter.release(_handle)


func perform(calls: Array[ShaderCall]) -> void:
	for work in calls:
		work.result = _perform(work)


func _perform(work: ShaderCall) -> Result:
	var device := "vulkan" if work.device == "auto" else work.device
	var uploads := []
	for binding in work.uploads:
		var upload := work.uploads[binding]
		uploads.append([binding, upload.version, upload.kind, upload.bytes()])
	if work.source == null:
		return _interpreter.request(
			"shader.read", [_handle, device, uploads, work.binding, work.kind]
		)
	var settings := {"groups": work.groups, "push": work.push, "constants": work.constants}
	settings.merge({"shader": work.source, "project": ProjectSettings.globalize_path("res://")})
	return _interpreter.request("shader.run", [_handle, device, uploads, settings])
