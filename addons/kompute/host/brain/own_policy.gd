@tool
extends RefCounted
## Asks a policy that a brain or kpcore.rl made. Any thread may use it.
##
## kpcore/compiler/rl/acting.py describes the plan.

const ActionBounds := preload("action_bounds.gd")
const Answer := preload("answer.gd")
const Files := preload("../../files/files.gd")
const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const OpenModel := preload("../open_model.gd")
const Placement := preload("../../executors/placement.gd")
const Predictor := preload("../../executors/predictor.gd")
const Query := preload("../../executors/query.gd")
const Question := preload("question.gd")
const Request := preload("../../executors/request.gd")
const Result := preload("../../values/result.gd")
const Snapshots := preload("snapshots.gd")
const Spaces := preload("spaces.gd")
const UNBAKED := "No plan is baked for this policy's masks or temperature. " + Request.HOW_TO_BAKE

## The numbers that each agent remembers from one decision to the next.
var memory_width: int
## Of a record, if observations have images and one has been answered. Otherwise it is 0.
var image_record_width := 0
var bounds: ActionBounds

var _placement: Placement
var _spaces: Spaces
var _senses_pictures := false
# The predictor for questions with snapshots, once it has been sought. The mutex guards it.
var _mutex := Mutex.new()
var _for_snapshots: Result


func _init(placement: Placement, file: ModelFile, spaces: Spaces) -> void:
	_placement = placement
	_spaces = spaces
	var about := file.architecture.description
	memory_width = about.memory if about.get("memory") is int else 0
	bounds = ActionBounds.new(about.actions)
	for name: String in spaces.sensor_names():
		if Snapshots.is_picture(spaces.observations.by_name[name]):
			_senses_pictures = true


## Fails unless a file's graph has the sizes that its description gives.
func check(file: ModelFile) -> Result:
	var fits := file.architecture.summary.row_size == _spaces.observations.width + memory_width
	if fits and memory_width >= 0 and bounds.low.size() == _spaces.actions.width:
		return Result.of()
	return Files.damaged("The model", "its observations or actions do not fit its graph")


## Whether it decides on the renderer, and so can be asked with snapshots.
func takes_snapshots(file: ModelFile, settings: Dictionary) -> bool:
	if not (_senses_pictures and _placement.executors.has_renderer):
		return false
	var chosen := _placement.choose(settings.device)
	if chosen.failed or chosen.value == _placement.executors.python:
		return false
	return not _snapshot_predictor(file, settings).failed


## Compiles what such a question will need if it comes with snapshots.
func prepare_for_snapshots(file: ModelFile, question: Question, settings: Dictionary) -> void:
	if takes_snapshots(file, settings):
		_for_snapshots.value.get_ready(question.count, ["explore" if question.explores else "act"])


## Gives an Answer from a file's weights.
func answer(file: ModelFile, question: Question, settings: Dictionary) -> Result:
	var found := _predictor_for(question, file, settings, true) if question.explores else null
	# If it cannot explore, then it cannot learn either, and that is reported.
	var explores := found != null and not found.failed
	found = found if explores else _predictor_for(question, file, settings, false)
	if found.failed:
		return found
	var predictor: Predictor = found.value
	var query := _query(
		file, question.observations, question.count, "explore" if explores else "act"
	)
	var temperature := 1.0 if explores else 0.0 if question.explores else question.temperature
	query.settings = {
		"key": PackedFloat32Array([question.key]), "temperature": PackedFloat32Array([temperature])
	}
	# With no plan, plain GDScript runs the graph that the file gives, which may be damaged.
	var is_bare := "records" not in predictor.ports
	if is_bare and (temperature or 1.0 in question.forbidden):
		return Result.failure(UNBAKED)
	if not is_bare:
		_add_inputs(query, question)
	for port: String in (
		["actions", "probabilities", "next_memory"] + (["records"] if explores else [])
	):
		if port in predictor.ports:
			query.outputs[port] = 0
	var ports := predictor.predict(query)
	if not ports.failed and is_bare and not _are_sound(ports.value.actions, question.count):
		return Files.damaged("The model", "an action is outside its bounds")
	return ports if ports.failed else Result.of(_answer_in(ports.value))


## Gives observations as records and examples keep them.
func stored(file: ModelFile, rows: PackedFloat32Array, count: int, settings: Dictionary) -> Result:
	if not _spaces.observations.has_images:
		return Result.of(_spaces.observation_order.to_model(rows))
	var found := _predictor(file, settings, count, true)
	var query := _query(file, rows, count, "store")
	query.outputs = {"stored": 0}
	found = found if found.failed else found.value.predict(query)
	return found if found.failed else Result.of(found.value.stored)


func _predictor_for(
	question: Question, file: ModelFile, settings: Dictionary, needs_gpu: bool
) -> Result:
	if question.snapshots:
		return _snapshot_predictor(file, settings)
	return _predictor(file, settings, question.count, needs_gpu)


func _snapshot_predictor(file: ModelFile, settings: Dictionary) -> Result:
	_mutex.lock()
	if not _for_snapshots:
		var request := OpenModel.request_for(file, settings)
		_for_snapshots = _placement.executors.renderer().open_snapshot_predictor(request)
		if not _for_snapshots.failed:
			image_record_width = _for_snapshots.value.ports.records.width
			for field in Spaces.Space.read(file.architecture.description.observations).fields:
				_for_snapshots.value.columns[field.name] = field.start
	_mutex.unlock()
	return _for_snapshots


func _predictor(file: ModelFile, settings: Dictionary, rows: int, needs_gpu := false) -> Result:
	var found := _placement.predictor(OpenModel.request_for(file, settings), rows, needs_gpu)
	if not found.failed and "stored" in found.value.ports:
		image_record_width = found.value.ports.records.width
	return found


func _query(file: ModelFile, rows: PackedFloat32Array, count: int, program: String) -> Query:
	var query := Query.new()
	query.tensors = file.tensors
	query.inputs = {"x": _spaces.observation_order.to_model(rows)}
	query.rows = count
	query.programs = [program]
	return query


func _add_inputs(query: Query, question: Question) -> void:
	query.snapshots = question.snapshots
	if question.forbidden:
		query.inputs["forbidden"] = _spaces.choice_order.to_model(question.forbidden)
	elif _spaces.actions.choices:
		query.inputs["forbidden"] = Floats.filled(question.count * _spaces.actions.choices)
	if memory_width:
		var memory := question.memory
		query.inputs["memory"] = memory if memory else Floats.filled(question.count * memory_width)


func _answer_in(ports: Dictionary) -> Answer:
	var given := Answer.new()
	given.actions = _spaces.action_order.to_scene(ports.actions)
	given.probabilities = _spaces.choice_order.to_scene(ports.get("probabilities", []))
	given.memory = ports.get("next_memory", given.memory)
	given.records = ports.get("records", given.records)
	return given


func _are_sound(actions: PackedFloat32Array, count: int) -> bool:
	return actions.size() == count * bounds.low.size() and bounds.confine(actions) < 0
