@tool
extends RefCounted
## Makes a [KomputeModel] from a [code].kpmodel[/code] or an ONNX file. Any thread may use it.

const Files := preload("files.gd")
const Model := preload("../nodes/model.gd")


## The model, or a [code]Files.Problem[/code]. Only an ONNX file that the editor has not imported
## needs [param python], a service/python.gd.
static func read(path: String, python: RefCounted) -> Variant:
	if path.get_extension().to_lower() != "onnx":
		return _model_of(Files.read_model(path))
	# Outside the project, a .remap or .import file beside it could lead load() to a script.
	var is_own := ProjectSettings.localize_path(path).begins_with("res://")
	var imported: Model = load(path) if is_own and ResourceLoader.exists(path) else null
	return _model_of(imported.content) if imported else convert_onnx(path, python)


static func convert_onnx(path: String, python: RefCounted) -> Variant:
	# Weight files lie beside the model, so Python is given the path unless that is inside a pack.
	var on_disk := ProjectSettings.globalize_path(path)
	var source: Variant = on_disk if FileAccess.file_exists(on_disk) else Files.read(path)
	if source is Files.Problem:
		return source
	var reply: RefCounted = python.request("models.from_onnx", [source])
	if reply.has_failed():
		return Files.Problem.new(ERR_FILE_CORRUPT, "Could not load %s. %s" % [path, reply.value])
	return _model_of(reply.value)


static func _model_of(content: Variant) -> Variant:
	if content is Files.Problem:
		return content
	var model := Model.new()
	model.content = content
	# A large header takes milliseconds to read, so that is not left to the main thread.
	model._described()
	return model
