@tool
extends RefCounted
## Bakes the plans that a project's scenes, models and notes ask for. Every call blocks.
##
## The methods that bake one thing return why that failed, or an empty string.

const BrainRecipe := preload("../host/brain/recipe.gd")
const Interpreter := preload("../executors/python/interpreter.gd")
const Launcher := preload("../executors/python/launcher.gd")
const Layers := preload("../nodes/layers.gd")
const Library := preload("../executors/baked/library.gd")
const ModelFile := preload("../files/model_file.gd")
const Note := preload("../executors/baked/note.gd")
const PlanFile := preload("../executors/baked/plan_file.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const ScriptExecutor := preload("../executors/script/executor.gd")
const Survey := preload("survey.gd")
const TextRecipe := preload("../host/text/recipe.gd")
const Variants := preload("../host/network/variants.gd")

var library := Library.new(Interpreter.new())
var plain_gdscript := ScriptExecutor.new(library)
var survey := Survey.new()
## The failures of [method bake_project] that belong to no one file of the project.
var loose_problems := PackedStringArray()

# The paths of the training plans that it has baked or found.
var _trainings: Dictionary[String, bool] = {}
# The networks that it has met in files and notes.
var _networks: Array[ModelFile] = []
var _digests_of_files := PackedStringArray()


## The paths of the notes that plays from the editor have left.
static func notes() -> Array:
	return _files_in(Note.FOLDER, "kpnote")


## The files that this addon cannot play, which are damaged or were baked by another version.
static func stale_files() -> Array:
	return _stored().filter(func(path: String) -> bool: return not _can_play(path))


## The files that an exported game should hold.
static func files() -> PackedStringArray:
	return _stored().filter(_can_play)


## Bakes what is missing and what another kpcore baked. It returns a sentence for each failure.
func bake_project() -> PackedStringArray:
	var problems := refresh(_stored()) if Launcher.has_python() else PackedStringArray()
	var built_in := library.find(Request.new())
	if built_in.failed:
		return problems + PackedStringArray([built_in.error])
	for path in survey.model_files():
		var model := model_in(path)
		var problem := bake_model(model.value) if model.value else model.error
		problems += _placed(path, problem)
		if model.value:
			_digests_of_files.append(_digest_of(model.value))
	problems += survey.ask_nodes(survey.scenes(), bake_node)
	for path: String in notes():
		var note := Note.read(path)
		problems += _placed(path, note.error if note.failed else bake_note(note.value))
	loose_problems = _complete_trainings()
	return problems + loose_problems


## Whether [method bake_project] met a model file of this architecture.
func is_in_a_file(model: ModelFile) -> bool:
	return _digest_of(model) in _digests_of_files


## Bakes these files again. It returns a sentence for each failure.
func refresh(paths: Array) -> PackedStringArray:
	var problems := paths.map(func(path: String) -> String: return library.refresh(path).error)
	return problems.filter(func(problem: String) -> bool: return problem != "")


## Gives the ModelFile of a file or a saved resource, or null if it holds none that needs plans.
func model_in(path: String) -> Result:
	if path.get_extension() == "kpmodel":
		var content := FileAccess.get_file_as_bytes(path)
		var is_logistic := ModelFile.Summary.new(content).kind == "logistic_regression"
		return Result.of() if is_logistic else ModelFile.from_content(content, BrainRecipe.KINDS)
	var model := survey.model_at(path)
	if model and model.content:
		return ModelFile.from_content(model.content, BrainRecipe.KINDS)
	return first_model(Layers.design(model)) if model and not Layers.problem(model) else Result.of()


## Gives a node's ModelFile, or null if it is to have none yet.
func model_of(node: Node) -> Result:
	if not node.has_method("_recipe") or node._recipe().problem(node, node.model):
		return Result.of()
	if node.model and node.model.content and not _is_extended(node):
		return ModelFile.from_content(node.model.content, node._recipe().KINDS)
	return first_model(node._recipe().design(node, node.model))


## Gives the ModelFile of an untrained model.
func first_model(design: Dictionary) -> Result:
	var content := library.first_model(design)
	return content if content.failed else ModelFile.from_content(content.value, BrainRecipe.KINDS)


## For a model that any node may be given.
func bake_model(model: ModelFile) -> String:
	if not model.is_policy():
		_networks.append(model)
	var plans := _prediction_plans(model)
	if not plans.failed and TextRecipe.is_language_model(model.architecture):
		plans = library.find(Request.text(model.architecture, ""))
	return plans.error


func bake_node(node: Node) -> String:
	var found := model_of(node)
	var model: ModelFile = found.value
	if model and node._family() == "text":
		return library.find(Request.text(model.architecture, "")).error
	var plans := _prediction_plans(model) if model else found
	if plans.failed or not model:
		return plans.error
	if model.is_policy():
		return _bake_policy(model, node)
	if node.get("carry"):
		return library.find(Request.running(model.architecture, node.carry)).error
	if node._family() == "brain" or "predict" in plans.value.problems:
		return ""
	return _bake_training(model, node.normalize, node.batch_size, node.frozen_layers)


func bake_note(note: Note) -> String:
	if note.design:
		var first := first_model(note.design)
		return first.error if first.failed else _prediction_plans(first.value).error
	if note.request.file.kind == "predict":
		return bake_model(note.model)
	var plans := library.find(note.request)
	# Training reads how the model can be scaled from its plans for predicting.
	if note.request.file.kind == "train" and not plans.failed:
		plans = _prediction_plans(note.model)
	return plans.error


func _prediction_plans(model: ModelFile) -> Result:
	return library.find(Request.prediction(model.architecture))


func _bake_policy(model: ModelFile, node: Node) -> String:
	if node._family() != "brain":
		return ""
	var plans := library.find(Request.learning(model.architecture, "", node))
	# What a player saved with an earlier version of the game grows into the declared design.
	var first := first_model(BrainRecipe.design(node, node.model))
	if not first.failed:
		_prediction_plans(first.value)
		library.find(Request.learning(first.value.architecture, "", node))
	return plans.error


func _bake_training(
	model: ModelFile, normalize: Variant, batch_size: int, frozen: PackedStringArray
) -> String:
	if model.architecture.training_problem():
		return ""
	for variant in _variants(model, normalize):
		var request := Request.training(variant.architecture, "", batch_size, frozen)
		_trainings[Library.path_of(Library.terms_of(request))] = true
		_prediction_plans(variant)
		var plans := library.find(request)
		# Many an imported model cannot be trained, and is not meant to be.
		if plans.failed and not model.architecture.is_imported:
			return plans.error
	return ""


# A node that is made in code left plans for the samples that it met when the game was played.
# Those of a player may call for another variant of its model.
func _complete_trainings() -> PackedStringArray:
	var trainings := []
	for path: String in _stored().filter(func(path: String) -> bool: return path not in _trainings):
		var stored := PlanFile.new(FileAccess.get_file_as_bytes(path))
		if stored.request.get("kind") == "train":
			trainings.append(stored.request)
		elif stored.request.get("kind") == "start":
			var first := ModelFile.from_content(stored.blob("model"), [ModelFile.NETWORK])
			if not first.failed:
				_networks.append(first.value)
	var problems := PackedStringArray()
	for model: ModelFile in _networks if trainings else []:
		var digests := (_variants(model, "auto") + _variants(model, true)).map(_digest_of)
		for terms: Dictionary in trainings:
			if terms.model in digests:
				var frozen: PackedStringArray = terms.frozen.split(",", false)
				problems.append(_bake_training(model, "auto", int(terms.batch_size), frozen))
	return Array(problems).filter(func(problem: String) -> bool: return problem != "")


func _variants(model: ModelFile, normalize: Variant) -> Array[ModelFile]:
	var about := plain_gdscript.normalized(model.architecture)
	var alone: Array[ModelFile] = [model]
	return alone if about.failed else Variants.all_of(model, about.value, normalize)


static func _stored() -> Array:
	return _files_in(Library.FOLDER, "kpplan")


static func _files_in(folder: String, extension: String) -> Array:
	if not DirAccess.dir_exists_absolute(folder):
		return []
	var paths := Array(DirAccess.get_files_at(folder)).map(folder.path_join)
	return paths.filter(func(path: String) -> bool: return path.get_extension() == extension)


static func _can_play(path: String) -> bool:
	return PlanFile.new(FileAccess.get_file_as_bytes(path)).problem.is_empty()


static func _is_extended(node: Node) -> bool:
	var is_brain: bool = node._family() == "brain"
	return (
		is_brain and BrainRecipe.is_extended(node, node.model, BrainRecipe.spaces(node, node.model))
	)


static func _digest_of(model: ModelFile) -> String:
	return model.architecture.digest()


static func _placed(path: String, problem: String) -> PackedStringArray:
	return ["%s: %s" % [path, problem]] if problem else []
