@tool
extends RefCounted
## Bakes the plans that a project's scenes and models need. Every call blocks.

const BrainRecipe := preload("../host/brain/recipe.gd")
const Interpreter := preload("../executors/python/interpreter.gd")
const Launcher := preload("../executors/python/launcher.gd")
const Library := preload("../executors/baked/library.gd")
const ModelFile := preload("../files/model_file.gd")
const PlanFile := preload("../executors/baked/plan_file.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const ScriptExecutor := preload("../executors/script/executor.gd")
const Survey := preload("survey.gd")
const TextRecipe := preload("../host/text/recipe.gd")
const Variants := preload("../host/network/variants.gd")
const NEED_A_GPU := ["shader", "text", "vision"]

var _library := Library.new(Interpreter.new())
var _script := ScriptExecutor.new(_library)
# The paths of the training plans that it has seen to.
var _trainings: Dictionary[String, bool] = {}


## Bakes what is missing and what another kpcore baked. It returns a sentence for each failure.
func bake_project() -> PackedStringArray:
	var problems := refresh(_stored()) if Launcher.has_python() else PackedStringArray()
	var built_in := _library.find(Request.new())
	if built_in.failed:
		return problems + PackedStringArray([built_in.error])
	var survey := Survey.new()
	var networks: Array[ModelFile] = []
	for path in survey.model_files():
		var model := ModelFile.from_content(survey.content_of(path), BrainRecipe.KINDS)
		var plans := Result.of() if model.failed else _prediction_plans(model.value)
		if plans.value and TextRecipe.is_language_model(model.value.architecture):
			plans = _text_plans(model.value)
		if plans.failed:
			problems.append("%s: %s" % [path, plans.error])
		elif model.value and not model.value.is_policy():
			networks.append(model.value)
	problems += survey.ask_nodes(survey.scenes(), _bake_node)
	return problems + _complete_trainings(networks)


## Bakes these files again. It returns a sentence for each failure.
func refresh(paths: Array) -> PackedStringArray:
	var problems := paths.map(func(path: String) -> String: return _library.refresh(path).error)
	return problems.filter(func(problem: String) -> bool: return problem != "")


## The files that this addon cannot play, which are damaged or were baked by another version.
func stale_files() -> Array:
	return _stored().filter(func(path: String) -> bool: return not _can_play(path))


## The files that an exported game should hold.
func files() -> PackedStringArray:
	return _stored().filter(_can_play)


## A sentence for each node in these scenes, or in all, that could not work without Python.
func needs_python(scenes := PackedStringArray(), has_renderer := true) -> PackedStringArray:
	var survey := Survey.new()
	return survey.ask_nodes(scenes if scenes else survey.scenes(), _obstacle.bind(has_renderer))


func _stored() -> Array:
	if not DirAccess.dir_exists_absolute(Library.FOLDER):
		return []
	var names := Array(DirAccess.get_files_at(Library.FOLDER))
	var plans := names.filter(func(name: String) -> bool: return name.ends_with(".kpplan"))
	return plans.map(func(name: String) -> String: return Library.FOLDER.path_join(name))


func _can_play(path: String) -> bool:
	return PlanFile.new(FileAccess.get_file_as_bytes(path)).problem.is_empty()


# Gives a node's ModelFile, or null if it is to have none yet.
func _model_of(node: Node) -> Result:
	if not node.has_method("_recipe") or node._recipe().problem(node, node.model):
		return Result.of()
	var content := Result.of(node.model.content if node.model else PackedByteArray())
	if content.value.is_empty() or _is_extended(node):
		content = _library.first_model(node._recipe().design(node, node.model))
	return (
		content if content.failed else ModelFile.from_content(content.value, node._recipe().KINDS)
	)


func _prediction_plans(model: ModelFile) -> Result:
	return _library.find(Request.prediction(model.architecture))


func _text_plans(model: ModelFile) -> Result:
	return _library.find(Request.text(model.architecture, ""))


func _bake_node(node: Node) -> String:
	var found := _model_of(node)
	var model: ModelFile = found.value
	if model and node._family() == "text":
		return _text_plans(model).error
	var plans := _prediction_plans(model) if model else found
	if plans.failed or not model:
		return plans.error
	if model.is_policy():
		return _bake_policy(model, node)
	if node.get("carry"):
		return _library.find(Request.running(model.architecture, node.carry)).error
	if node._family() == "brain" or "predict" in plans.value.problems:
		return ""
	return _bake_training(model, node.normalize, node.batch_size, node.frozen_layers)


func _bake_policy(model: ModelFile, node: Node) -> String:
	if node._family() != "brain":
		return ""
	var plans := _library.find(Request.learning(model.architecture, "", node))
	# What a player saved with an earlier version of the game grows into the declared design.
	var first := _library.first_model(BrainRecipe.design(node, node.model))
	first = first if first.failed else ModelFile.from_content(first.value, BrainRecipe.KINDS)
	if not first.failed:
		_prediction_plans(first.value)
		_library.find(Request.learning(first.value.architecture, "", node))
	return plans.error


static func _is_extended(node: Node) -> bool:
	var is_brain: bool = node._family() == "brain"
	return (
		is_brain and BrainRecipe.is_extended(node, node.model, BrainRecipe.spaces(node, node.model))
	)


func _bake_training(
	model: ModelFile, normalize: Variant, batch_size: int, frozen: PackedStringArray
) -> String:
	if model.architecture.training_problem():
		return ""
	for variant in _variants(model, normalize):
		var request := Request.training(variant.architecture, "", batch_size, frozen)
		_trainings[Library.path_of(Library.terms_of(request))] = true
		_prediction_plans(variant)
		var plans := _library.find(request)
		# Many an imported model cannot be trained, and is not meant to be.
		if plans.failed and not model.architecture.is_imported:
			return plans.error
	return ""


# A node that is made in code left plans for the samples that it met when the game was played.
# Those of a player may call for another variant of its model, which is among [param models].
func _complete_trainings(models: Array[ModelFile]) -> PackedStringArray:
	var trainings := []
	for path: String in _stored().filter(func(path: String) -> bool: return path not in _trainings):
		var stored := PlanFile.new(FileAccess.get_file_as_bytes(path))
		var first := ModelFile.from_content(stored.blob("model"), [ModelFile.NETWORK])
		if stored.request.get("kind") == "train":
			trainings.append(stored.request)
		elif stored.request.get("kind") == "start" and not first.failed:
			models.append(first.value)
	var problems := PackedStringArray()
	for model: ModelFile in models if trainings else []:
		var digests := (_variants(model, "auto") + _variants(model, true)).map(_digest_of)
		for terms: Dictionary in trainings:
			if terms.model in digests:
				var frozen: PackedStringArray = terms.frozen.split(",", false)
				problems.append(_bake_training(model, "auto", int(terms.batch_size), frozen))
	return Array(problems).filter(func(problem: String) -> bool: return problem != "")


func _variants(model: ModelFile, normalize: Variant) -> Array[ModelFile]:
	var about := _script.normalized(model.architecture)
	var alone: Array[ModelFile] = [model]
	return alone if about.failed else Variants.all_of(model, about.value, normalize)


static func _digest_of(model: ModelFile) -> String:
	return model.architecture.digest()


func _obstacle(node: Node, has_renderer: bool) -> String:
	# A training run does no arithmetic of its own.
	if node._family() == "run":
		return ""
	var cause := _why_python_is_needed(node)
	if cause:
		return cause
	if not has_renderer and (node.device == "renderer" or node._family() in NEED_A_GPU):
		return "It needs a RenderingDevice, which this platform or renderer lacks."
	var found := _model_of(node)
	if found.value and node.get("carry"):
		var request := Request.running(found.value.architecture, node.carry)
		return _obstacle_to_carrying(request, has_renderer)
	return _obstacle_to_predicting(found, node, has_renderer)


# `found` gives the node's ModelFile, or null.
func _obstacle_to_predicting(found: Result, node: Node, has_renderer: bool) -> String:
	var model: ModelFile = found.value
	if node._family() == "text":
		return _text_obstacle(model) if model else found.error
	var plans := _prediction_plans(model) if model else found
	if plans.failed:
		return plans.error
	var problems: Dictionary = plans.value.problems if model else {}
	# An imported model that cannot predict may yet run.
	var plan := "run" if "predict" in problems and model.architecture.is_imported else "predict"
	plan = "play" if node._family() == "brain" else plan
	if plan in problems:
		return "Its model cannot be baked. " + problems.get("predict" if plan == "run" else plan)
	if has_renderer:
		return ""
	var opened := (
		_script.open_predictor(Request.prediction(model.architecture, plan)) if model else found
	)
	if opened.failed:
		return "Without a RenderingDevice it cannot predict. " + opened.error
	return "Without a RenderingDevice it can load a model and predict, but not train."


func _obstacle_to_carrying(request: Request, has_renderer: bool) -> String:
	var plans := _library.find(request)
	if plans.failed or "run" in plans.value.problems:
		return plans.error if plans.failed else "Its model cannot be baked. " + plans.value.problems.run
	var opened := Result.of() if has_renderer else _script.open_predictor(request)
	return "Without a RenderingDevice it cannot run. " + opened.error if opened.failed else ""


func _text_obstacle(model: ModelFile) -> String:
	var plans := _text_plans(model)
	if plans.failed or not plans.value.problems.has_all(TextRecipe.TASKS):
		return plans.error
	return "Its model cannot be baked. " + plans.value.problems[TextRecipe.task_of(model.architecture)]


static func _why_python_is_needed(node: Node) -> String:
	if node._family() == "ports":
		return "It runs only in Python. Set the preset's Kompute > Runtime to Python, or leave it out."
	if node._family() == "shader" and "#include" in node.code:
		return "Its code has an #include. Put the code in a .glsl file, and set shader_file."
	if node.device in ["auto", "renderer"]:
		return ""
	return 'Its device is "%s". Set it to "auto" or "renderer".' % node.device
