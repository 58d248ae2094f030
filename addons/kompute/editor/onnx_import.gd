@tool
extends EditorImportPlugin
## Imports an ONNX file as a [KomputeModel], which then needs no ONNX in the game.

const READER := "res://addons/kompute/host/model_reader.gd"
const PYTHON := "res://addons/kompute/executors/python/interpreter.gd"

var _python: RefCounted


func _get_importer_name() -> String:
	return "kompute.onnx"


func _get_visible_name() -> String:
	return "KomputeModel"


func _get_recognized_extensions() -> PackedStringArray:
	return ["onnx"]


func _get_save_extension() -> String:
	return "res"


func _get_resource_type() -> String:
	return "Resource"


func _get_preset_count() -> int:
	return 0


func _get_import_options(_path: String, _preset: int) -> Array[Dictionary]:
	return []


# Raise it when the layout of a .kpmodel changes, so that projects import again.
func _get_format_version() -> int:
	return 1


# Starting Python loads a native library, which is for the main thread.
func _can_import_threaded() -> bool:
	return false


func _import(
	path: String, save_path: String, _options: Dictionary, _variants: Array, _files: Array
) -> Error:
	if not _python:
		_python = load(PYTHON).new()
	var model: RefCounted = load(READER).convert_onnx(path, _python)
	if model.failed:
		push_error("Kompute: %s Then import the file again." % model.error)
		return model.code
	return ResourceSaver.save(model.value, "%s.%s" % [save_path, _get_save_extension()])
