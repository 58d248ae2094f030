@tool
extends RefCounted
## Plays a network that another tool trained as a policy. Once checked, any thread may use it.
##
## kpcore/bake/playing.py describes the plan, which serves any declarations.

const Floats := preload("../../values/floats.gd")
const Inputs := preload("foreign_inputs.gd")
const ModelFile := preload("../../files/model_file.gd")
const OpenModel := preload("../open_model.gd")
const Outputs := preload("foreign_outputs.gd")
const Placement := preload("../../executors/placement.gd")
const Query := preload("../../executors/query.gd")
const Question := preload("question.gd")
const Result := preload("../../values/result.gd")
const Spaces := preload("spaces.gd")

## The numbers that each agent remembers from one decision to the next. [method check] sets it.
var memory_width := 0

var _placement: Placement
var _file: ModelFile
var _spaces: Spaces
var _inputs: Inputs
var _outputs: Outputs


func _init(placement: Placement, file: ModelFile, spaces: Spaces) -> void:
	_placement = placement
	_file = file
	_spaces = spaces


## Fails unless the model suits the declarations. [param settings] has the brain's device.
func check(settings: Dictionary) -> Result:
	var found := _placement.predictor(OpenModel.request_for(_file, settings, "play"))
	if found.failed:
		return found
	var ports: Dictionary = found.value.ports
	if not ports.has_all(["x", "y", "forbidden", "keys"]):
		return Result.failure("The model's plan is damaged. Run `kpcore bake`, and export again.")
	_inputs = Inputs.new(ports, _spaces)
	_outputs = Outputs.new(ports, _spaces.actions, _file.architecture.head() == "probabilities")
	memory_width = ports.memory.width if "memory" in ports else 0
	return Result.unless(_inputs.problem if _inputs.problem else _outputs.problem)


## Gives an Answer. An observation that is not finite fails with the code Predictor.BAD_ROWS, and
## the brain then asks again with zeros in its place.
func answer(question: Question, settings: Dictionary) -> Result:
	var request := OpenModel.request_for(_file, settings, "play")
	var found := _placement.predictor(request, question.count)
	var ports: Result = found if found.failed else found.value.predict(_query_for(question))
	if ports.failed:
		return ports
	var given := _outputs.answer_for(question, ports.value)
	given.memory = ports.value.get("next_memory", given.memory)
	return Result.of(given)


func _query_for(question: Question) -> Query:
	var random := RandomNumberGenerator.new()
	random.seed = hash(question.key)
	var query := Query.new()
	query.tensors = _file.tensors
	query.rows = question.count
	query.programs = ["play", "actions"]
	query.inputs = _inputs.ports_for(question)
	query.inputs["forbidden"] = _outputs.forbidden_for(question)
	query.inputs["keys"] = Floats.random(question.count, random)
	query.settings = _outputs.settings_for(question)
	query.outputs = {"actions": _spaces.actions.width}
	if _spaces.actions.choices:
		query.outputs.shares = 0
	if memory_width:
		var blank := Floats.filled(question.count * memory_width)
		query.inputs["memory"] = question.memory if question.memory else blank
		query.outputs.next_memory = 0
	return query
