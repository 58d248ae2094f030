@tool
extends RefCounted
## Finds what could not work in a game that is exported without Python. It goes by what a Baker
## has found, and opens no model, note or scene itself.

const Baker := preload("baker.gd")
const ModelFile := preload("../files/model_file.gd")
const Note := preload("../executors/baked/note.gd")
const Obstacles := preload("obstacles.gd")
const Recipe := preload("../host/recipe.gd")
const RendererExecutor := preload("../executors/renderer/executor.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const Use := preload("use.gd")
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
var _has_noted_design := false
var _has_noted_policy := false
# The notes of brains that played another tool's policy, by the digest of its architecture.
var _played: Dictionary[String, Note] = {}


## It checks the notes at once. [param baker] must have baked the project.
func _init(baker: Baker, has_renderer: bool) -> void:
	_baker = baker
	_has_renderer = has_renderer
	for use in baker.uses:
		if use.path.begins_with(Note.FOLDER):
			errors += use.placed(_problem_with_note(use) if use.note else use.problem)


## Checks one of the files that are being exported.
func check_file(path: String) -> void:
	for use: Use in _baker.uses.filter(func(use: Use) -> bool: return use.path == path):
		if use.node:
			_check_node(use)
		elif not path.begins_with(Note.FOLDER):
			var problem := _problem_with_file(use)
			errors += use.placed(problem + " Or leave the file out of the preset." if problem else "")
	if path.get_extension() == "gd" and not _has_noted_design:
		if _makes_a_model.search(FileAccess.get_file_as_string(path)):
			warnings.append("%s: %s" % [path, NEVER_PLAYED % Note.FOLDER])


func _check_node(use: Use) -> void:
	# Once a brain has been played, its notes make up for sensors that the editor cannot run.
	if use.sensor_problem and not _has_noted_policy:
		errors += use.placed(use.sensor_problem)
		return
	warnings += use.placed(use.sensor_problem)
	var problem := _problem_with_settings(use.node)
	problem = problem if problem else use.problem
	if use.request and not problem:
		problem = _problem_with(use.request)
	errors += use.placed(problem)
	if not (problem or _has_renderer) and use.node._recipe().may_train(use.node):
		warnings += use.placed(NO_GPU + ", so it can load a model and predict, but not train.")


func _problem_with_file(use: Use) -> String:
	if use.problem or not use.model:
		return use.problem
	var played: Note = _played.get(use.model.architecture.digest())
	return _problem_with_noted(played.request, use.model) if played else _problem_with_model(use.model)


func _problem_with_note(use: Use) -> String:
	var note := use.note
	if note.design:
		_has_noted_design = true
		return use.problem
	var request := note.request
	_has_noted_policy = _has_noted_policy or request.file.kind == "act"
	if request.name == "play":
		_played[request.architecture.digest()] = note
	if request.device not in ["auto", "renderer"]:
		var message := 'In its last play from the editor, %s ran with device "%s". %s'
		var cure := 'Without Python, device must be "auto" or "renderer".'
		warnings += use.placed(message % [request.purpose, request.device, cure])
	var problem := use.problem if use.problem else _problem_with_noted(request, note.model)
	if not problem:
		return ""
	var cure := "If the game no longer does, delete this file."
	problem = "A play from the editor needed plans for %s. %s %s" % [request.purpose, problem, cure]
	# All presets share the notes. One for the web may leave out what the desktop game used, and any
	# may leave out a model's file, which is checked by itself if it is taken.
	if not _has_renderer or (note.model and _is_in_a_file(note.model)):
		warnings += use.placed(problem)
		return ""
	return problem


func _is_in_a_file(model: ModelFile) -> bool:
	var digest := model.architecture.digest()
	return _baker.uses.any(
		func(use: Use) -> bool: return use.model and use.model.architecture.digest() == digest
	)


func _problem_with_noted(request: Request, model: ModelFile) -> String:
	if request.name == "play":
		return _problem_with(request)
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
	var problem := _message_for(Obstacles.of_model(model.architecture, _problems_of))
	if problem or _has_renderer:
		return problem
	return _problem_with(Request.prediction(model.architecture, ""))


func _problem_with_settings(node: Node) -> String:
	var problem: String = node._recipe().python_problem(node)
	if problem or _has_renderer:
		return problem
	if node._recipe().needs_gpu():
		return NO_GPU + ", which this node needs. Use Forward+ or Mobile, or remove the node."
	return NO_GPU + '. Set its device to "auto".' if node.get("device") == "renderer" else ""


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


static func _message_for(obstacle: Result) -> String:
	if obstacle.failed or not obstacle.value:
		return obstacle.error
	return "The model cannot run without Python. %s %s." % [obstacle.value, Recipe.SHIP_PYTHON]
