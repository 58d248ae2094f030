@tool
extends RefCounted
## Bakes the plans that a project's scenes, models and notes ask for. Every call blocks.
##
## The methods that bake one thing return why that failed, or an empty string.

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
const Use := preload("use.gd")
const Variants := preload("../host/network/variants.gd")
const KINDS := [ModelFile.NETWORK, ModelFile.POLICY]

var library := Library.new(Interpreter.new())
var plain_gdscript := ScriptExecutor.new(library)
## What [method bake_project] found: the model files, then the nodes, and then the notes.
var uses: Array[Use] = []
## Its failures that belong to none of those.
var loose_problems := PackedStringArray()

# The paths of the training plans that it has baked or found.
var _trainings: Dictionary[String, bool] = {}
# The networks that it has met in files and notes.
var _networks: Array[ModelFile] = []
# Each ModelFile by its bytes, so that the nodes which share a model share one copy.
var _opened: Dictionary[PackedByteArray, Result] = {}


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
	var survey := Survey.new()
	for path in survey.model_files():
		uses.append(_bake_file(path, survey))
	uses.append_array(survey.nodes().map(_bake_node))
	uses.append_array(_files_in(Note.FOLDER, "kpnote").map(_bake_note_at))
	for use in uses:
		problems += use.placed(use.sensor_problem if use.sensor_problem else use.problem)
	loose_problems = _complete_trainings()
	return problems + loose_problems


## Bakes these files again. It returns a sentence for each failure.
func refresh(paths: Array) -> PackedStringArray:
	var problems := paths.map(func(path: String) -> String: return library.refresh(path).error)
	return problems.filter(func(problem: String) -> bool: return problem != "")


## Gives the ModelFile of a file's bytes, or of an untrained model's design.
func open(source: Variant, kinds := KINDS) -> Result:
	var content := library.first_model(source) if source is Dictionary else Result.of(source)
	if content.failed:
		return content
	var known: Result = _opened.get(content.value)
	if not known or known.failed or known.value.architecture.summary.kind not in kinds:
		known = ModelFile.from_content(content.value, kinds)
		_opened[content.value] = known
	return known


func bake_note(note: Note) -> String:
	if note.design:
		var first := open(note.design)
		return first.error if first.failed else _prediction_plans(first.value).error
	if note.request.file.kind == "predict":
		return _bake_model(note.model)
	var plans := library.find(note.request)
	# Training reads how the model can be scaled from its plans for predicting.
	if note.request.file.kind == "train" and not plans.failed:
		plans = _prediction_plans(note.model)
	return plans.error


func _bake_note_at(path: String) -> Use:
	var use := Use.new(path)
	var note := Note.read(path)
	use.note = note.value
	use.problem = note.error if note.failed else bake_note(note.value)
	return use


func _bake_file(path: String, survey: Survey) -> Use:
	var use := Use.new(path)
	var model := _model_in(path, survey)
	use.model = model.value
	use.problem = _bake_model(use.model) if use.model else model.error
	return use


# Gives the ModelFile of a file or a saved resource, or null if it holds none that needs plans.
func _model_in(path: String, survey: Survey) -> Result:
	if path.get_extension() == "kpmodel":
		var content := FileAccess.get_file_as_bytes(path)
		var is_logistic := ModelFile.Summary.new(content).kind == "logistic_regression"
		return Result.of() if is_logistic else open(content)
	var model := survey.model_at(path)
	if model and model.content:
		return open(model.content)
	return open(Layers.design(model)) if model and not Layers.problem(model) else Result.of()


# For a model that any node may be given.
func _bake_model(model: ModelFile) -> String:
	if not model.is_policy():
		_networks.append(model)
	var plans := _prediction_plans(model)
	if not plans.failed and TextRecipe.is_language_model(model.architecture):
		plans = library.find(Request.text(model.architecture, ""))
	return plans.error


# A brain is baked for each set of sensors that it may have. One that works is enough.
func _bake_node(use: Use) -> Use:
	var recipe: Script = use.node._recipe()
	var problems := []
	for sensors: Variant in use.sensor_sets:
		use.node.set("_sensors", sensors)
		var models: Array = recipe.models(use.node).map(
			func(source: Variant) -> Result: return open(source, recipe.KINDS)
		)
		var failures := models.map(_bake_requests.bind(use.node))
		if models and not (failures[0] or use.request):
			use.request = recipe.requests(use.node, models[0].value.architecture)[0]
		problems.append(failures[0] if models else "")
	use.problem = "" if "" in problems else problems[0]
	return use


func _bake_requests(model: Result, node: Node) -> String:
	if model.failed:
		return model.error
	for request: Request in node._recipe().requests(node, model.value.architecture):
		var problem := (
			_bake_training(model.value, node.normalize, request.file)
			if request.file.kind == "train"
			else library.find(request).error
		)
		if problem:
			return problem
	return ""


func _prediction_plans(model: ModelFile) -> Result:
	return library.find(Request.prediction(model.architecture))


# It bakes each variant that training may make of the model.
func _bake_training(model: ModelFile, normalize: Variant, terms: Dictionary) -> String:
	var prediction := _prediction_plans(model)
	if prediction.failed or "predict" in prediction.value.problems:
		return prediction.error
	if model.architecture.training_problem():
		return ""
	var frozen: PackedStringArray = terms.frozen.split(",", false)
	for variant in _variants(model, normalize):
		var request := Request.training(variant.architecture, "", int(terms.batch_size), frozen)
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
				problems.append(_bake_training(model, "auto", terms))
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


static func _digest_of(model: ModelFile) -> String:
	return model.architecture.digest()
