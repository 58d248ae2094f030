@tool
extends RefCounted
## Finds what could not work in a game that is exported without Python.

const Baker := preload("baker.gd")
const ModelFile := preload("../files/model_file.gd")
const Note := preload("../executors/baked/note.gd")
const Obstacles := preload("obstacles.gd")
const RendererExecutor := preload("../executors/renderer/executor.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const NEED_A_GPU := ["shader", "text", "vision"]
const WITHOUT_PYTHON := ["auto", "renderer"]
const SHIP_PYTHON := "In a desktop preset, set Kompute > Runtime to Python"
const NO_GPU := "This preset's renderer or platform has no RenderingDevice"
const CANNOT_TRAIN := "The game trains a model. " + NO_GPU + ", so that will fail."
const MAKES_A_MODEL := r"(?m)^[^#\n]*\bKompute(Brain\.new|Model\.(new|mlp))\("
const NEVER_PLAYED := (
	"It makes a model or a brain in code, and %s holds no note of one. Play the game from the "
	+ "editor until that has trained, and export again."
)

## Each is a sentence or two that names the place, the cause and the cure.
var errors := PackedStringArray()
## What works only in part, or may not work.
var warnings := PackedStringArray()

var _baker: Baker
var _has_renderer: bool
var _makes_a_model := RegEx.create_from_string(MAKES_A_MODEL)
var _includes := RegEx.create_from_string(r"(?m)^\s*#\s*include")
var _has_noted_design := false
var _has_noted_policy := false


func _init(baker: Baker, has_renderer: bool) -> void:
	_baker = baker
	_has_renderer = has_renderer


## Checks what the game used when it was played from the editor. Call it before the files.
func check_notes() -> void:
	for path: String in Baker.notes():
		var note := Note.read(path)
		var problem := note.error if note.failed else _problem_with_note(note.value)
		if problem:
			errors.append("%s: %s" % [path, problem])


## Checks one of the files that are being exported.
func check_file(path: String) -> void:
	if path in _baker.survey.scenes():
		# Once a brain has been played, its notes make up for sensors that the editor cannot run.
		errors += _baker.survey.ask_nodes([path], _problem_with_node, not _has_noted_policy)
		warnings += _baker.survey.ask_nodes([path], _limit_of_node, _has_noted_policy)
	elif path in _baker.survey.model_files():
		var model := _baker.model_in(path)
		var problem := _problem_with_model(model.value) if model.value else model.error
		if problem:
			errors.append("%s: %s Or leave the file out of the preset." % [path, problem])
	elif path.get_extension() == "gd" and not _has_noted_design:
		if _makes_a_model.search(FileAccess.get_file_as_string(path)):
			warnings.append("%s: %s" % [path, NEVER_PLAYED % Note.FOLDER])


func _problem_with_note(note: Note) -> String:
	_has_noted_design = _has_noted_design or not note.design.is_empty()
	var problem := _baker.bake_note(note)
	if note.design:
		return problem
	var request := note.request
	_has_noted_policy = _has_noted_policy or request.file.kind == "act"
	if request.device not in WITHOUT_PYTHON:
		var message := '%s: In its last play from the editor, %s ran with device "%s". %s'
		var cure := 'Without Python, device must be "auto" or "renderer".'
		warnings.append(message % [note.path, request.purpose, request.device, cure])
	problem = problem if problem else _problem_with_use(request, note.model)
	if not problem:
		return ""
	problem = "A play from the editor needed plans for %s. %s" % [request.purpose, problem]
	# All presets share the notes. One for the web may leave out what the desktop game used, and any
	# may leave out a model's file, which is checked by itself if it is taken.
	if not _has_renderer or (note.model and _baker.is_in_a_file(note.model)):
		warnings.append("%s: %s" % [note.path, problem])
		return ""
	return problem + " If the game no longer does, delete this file."


func _problem_with_use(request: Request, model: ModelFile) -> String:
	if request.file.kind in ["predict", "act"]:
		return _problem_with_model(model)
	if request.file.kind == "text" and not _has_renderer:
		return NO_GPU + ", which text needs."
	if request.file.kind in ["text", "carry"]:
		return _problem_with(request)
	# What is left is training.
	if not _has_renderer:
		if CANNOT_TRAIN not in warnings:
			warnings.append(CANNOT_TRAIN)
		return ""
	if model:
		return _message_for(Obstacles.of_request(request, _problems_of))
	var plans: RefCounted = _baker.library.find(request).value
	return RendererExecutor.entries_for(request, plans, request.sizes).error


func _problem_with_model(model: ModelFile) -> String:
	var problem := _baker.bake_model(model)
	if not problem:
		problem = _message_for(Obstacles.of_model(model.architecture, _problems_of))
	if problem or _has_renderer:
		return problem
	return _problem_with(Request.prediction(model.architecture, ""))


func _problem_with_node(node: Node) -> String:
	# A training run does no arithmetic of its own.
	var problem := "" if node._family() == "run" else _problem_with_settings(node)
	if problem or not node.has_method("_recipe"):
		return problem
	problem = _baker.bake_node(node)
	var model: ModelFile = _baker.model_of(node).value
	return problem if problem or not model else _problem_with(_request_of(node, model))


func _problem_with_settings(node: Node) -> String:
	if node._family() == "ports":
		return "It runs only in Python. %s, or remove the node." % SHIP_PYTHON
	if node._family() == "shader" and _includes.search(node.code):
		return "Its code has an #include. Put the code in a .glsl file, and set shader_file."
	if node.device not in WITHOUT_PYTHON:
		return 'Its device is "%s", which needs Python. Set it to "auto".' % node.device
	if _has_renderer:
		return ""
	if node._family() in NEED_A_GPU:
		return NO_GPU + ", which this node needs. Use Forward+ or Mobile, or remove the node."
	return NO_GPU + '. Set its device to "auto".' if node.device == "renderer" else ""


func _limit_of_node(node: Node) -> String:
	var may_train: bool = node._family() in ["logistic", "network", "brain"]
	if _has_renderer or not may_train or is_same(node.get("mode"), "play"):
		return ""
	return NO_GPU + ", so it can load a model and predict, but not train."


func _problem_with(request: Request) -> String:
	var problem := _message_for(Obstacles.of_request(request, _problems_of))
	if problem or _has_renderer:
		return problem
	if request.name.is_empty():
		var can_predict: bool = "predict" not in _problems_of(request).value
		request.name = "predict" if can_predict else "run"
	var opened := _baker.plain_gdscript.open_predictor(request)
	return "%s, and GDScript cannot run it. %s" % [NO_GPU, opened.error] if opened.failed else ""


func _problems_of(request: Request) -> Result:
	var plans := _baker.library.find(request)
	return plans if plans.failed else Result.of(plans.value.problems)


static func _request_of(node: Node, model: ModelFile) -> Request:
	if node._family() == "text":
		return Request.text(model.architecture, "")
	if node.get("carry"):
		return Request.running(model.architecture, node.carry)
	var plans := {"brain": "play", "vision": "predict"}
	return Request.prediction(model.architecture, plans.get(node._family(), ""))


static func _message_for(obstacle: Result) -> String:
	if obstacle.failed or not obstacle.value:
		return obstacle.error
	return "The model cannot run without Python. %s %s." % [obstacle.value, SHIP_PYTHON]
