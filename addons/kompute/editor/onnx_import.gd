@tool
extends EditorImportPlugin
## Imports an ONNX file as a [KomputeModel], which then needs no ONNX in the game.

const READER := "res://addons/kompute/host/model_reader.gd"
const PYTHON := "res://addons/kompute/executors/python/interpreter.gd"
const WEIGHTS: Array[String] = ["As in the file", "float32", "float16", "int8", "int4"]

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
	var no_bounds: Dictionary[String, int] = {}
	return [
		{
			"name": "weights",
			"default_value": WEIGHTS[0],
			"property_hint": PROPERTY_HINT_ENUM,
			"hint_string": ",".join(WEIGHTS),
		},
		{
			"name": "max_lengths",
			"default_value": no_bounds,
			"property_hint": PROPERTY_HINT_DICTIONARY_TYPE,
			"hint_string": "String;int",
		},
	]


func _get_option_visibility(_path: String, _option: StringName, _options: Dictionary) -> bool:
	return true


# Raise it when the layout of a .kpmodel changes, so that projects import again.
func _get_format_version() -> int:
	return 1


# Starting Python loads a native library, which is for the main thread.
func _can_import_threaded() -> bool:
	return false


func _import(
	path: String, save_path: String, options: Dictionary, _variants: Array, _files: Array
) -> Error:
	if not _python:
		_python = load(PYTHON).new()
	var settings := {"max_lengths": {}}
	for axis: Variant in options.max_lengths:
		settings.max_lengths[str(axis)] = options.max_lengths[axis]
	if options.weights != WEIGHTS[0]:
		settings.weights = options.weights
	var model: RefCounted = load(READER).convert_onnx(path, _python, settings)
	if model.failed:
		push_error("Kompute: %s Then import the file again." % model.error)
		return model.code
	return ResourceSaver.save(model.value, "%s.%s" % [save_path, _get_save_extension()])
