@tool
extends RefCounted
## Makes a [KomputeModel] from a [code].kpmodel[/code] or an ONNX file. Any thread may use it.

const Files := preload("../files/files.gd")
const Interpreter := preload("../executors/python/interpreter.gd")
const Model := preload("../nodes/model.gd")
const Result := preload("../values/result.gd")


## Gives the model. Only an ONNX file that the editor has not imported needs Python.
static func read(path: String, python: Interpreter) -> Result:
	if path.get_extension().to_lower() != "onnx":
		return _model_of(Files.read_model(path))
	# Outside the project, a .remap or .import file beside it could lead load() to a script.
	var is_own := ProjectSettings.localize_path(path).begins_with("res://")
	var imported: Model = load(path) if is_own and ResourceLoader.exists(path) else null
	return _model_of(Result.of(imported.content)) if imported else convert_onnx(path, python)


## [param options] are arguments of [code]kpcore.onnx.load[/code].
static func convert_onnx(path: String, python: Interpreter, options := {}) -> Result:
	# Weight files lie beside the model, so Python is given the path unless that is inside a pack.
	var on_disk := ProjectSettings.globalize_path(path)
	var source := Result.of(on_disk) if FileAccess.file_exists(on_disk) else Files.read(path)
	if source.failed:
		return source
	var content := python.request("models.from_onnx", [source.value, options])
	if content.failed:
		return Result.failure("Could not load %s. %s" % [path, content.error], ERR_FILE_CORRUPT)
	return _model_of(content)


static func _model_of(content: Result) -> Result:
	if content.failed:
		return content
	var model := Model.new()
	model.content = content.value
	# A large header takes milliseconds to read, so that is not left to the main thread.
	model._described()
	return Result.of(model)
