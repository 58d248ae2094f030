@tool
extends RefCounted
## Plays a network that another tool trained as a policy. Once checked, any thread may use it.

const Answer := preload("answer.gd")
const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const OpenModel := preload("../open_model.gd")
const Placement := preload("../../executors/placement.gd")
const Query := preload("../../executors/query.gd")
const Question := preload("question.gd")
const Result := preload("../../values/result.gd")
const Spaces := preload("spaces.gd")
## kpcore/bake/prediction.py has the same limit.
const MOST_OUTPUTS := 256
const OTHER_INPUTS := (
	"The model takes %d values through %s, but %d observations are declared. Declare those that it "
	+ "was trained with, in the same order. A brain fills in a state that is unused, but does not "
	+ "carry a recurrent policy's."
)
const OTHER_OUTPUTS := (
	"The model gives %d outputs, but the declared actions take %d%s. Declare those that it was "
	+ "trained with, in the same order."
)

## The numbers that each agent remembers from one decision to the next. [method check] sets it.
var memory_width := 0

var _placement: Placement
var _file: ModelFile
var _spaces: Spaces
# kpcore/graph/decoding.py explains them.
var _ranks := PackedFloat32Array()


func _init(placement: Placement, file: ModelFile, spaces: Spaces) -> void:
	_placement = placement
	_file = file
	_spaces = spaces


## Fails unless the model suits the declarations. [param settings] has the brain's device.
##
## For each action in its declared order, the outputs of a policy from Godot RL Agents hold a score
## for each choice, or the means of its numbers. Some exporters follow those with as many spreads.
func check(settings: Dictionary) -> Result:
	var found := _placement.predictor(OpenModel.request_for(_file, settings))
	if found.failed:
		return found
	var ports: Dictionary = found.value.ports
	var taken: int = ports.x.width if "x" in ports else 0
	if taken != _spaces.observations.width:
		var names: Array = _file.architecture.summary.inputs.keys()
		return Result.failure(OTHER_INPUTS % [taken, names, _spaces.observations.width])
	var means := 0
	var scores := _spaces.actions.choices
	for field in _spaces.actions.fields:
		means += 0 if field.choices else field.size
	var width: int = ports.y.width
	if width not in [means + scores, 2 * means + scores]:
		var with_spreads := ", or %d with spreads" % (2 * means + scores) if means else ""
		return Result.failure(OTHER_OUTPUTS % [width, means + scores, with_spreads])
	if width > MOST_OUTPUTS and (_placement.skips_python or settings.device == "renderer"):
		var message := "The model gives %d outputs. Without Python, another tool's policy can have %d."
		return Result.failure(message % [width, MOST_OUTPUTS])
	_ranks = _ranks_for(width, width > means + scores)
	return Result.of()


## Gives an Answer. An observation that is not finite fails with the code Predictor.BAD_ROWS, and
## the brain then asks again with zeros in its place.
func answer(question: Question, settings: Dictionary) -> Result:
	var found := _placement.predictor(OpenModel.request_for(_file, settings), question.count)
	if found.failed:
		return found
	var query := Query.new()
	query.tensors = _file.tensors
	query.inputs = {"x": question.observations}
	query.rows = question.count
	query.programs = ["predict", "actions"]
	query.settings = {"action_ranks": _ranks}
	query.outputs = {"actions": _spaces.actions.width}
	var outputs: Result = found.value.predict(query)
	if outputs.failed:
		return outputs
	var given := Answer.new()
	given.actions = outputs.value.actions
	return Result.of(given)


func _ranks_for(width: int, has_spreads: bool) -> PackedFloat32Array:
	var ranks := Floats.filled(_spaces.actions.width * width)
	var column := 0
	for field in _spaces.actions.fields:
		for index in field.choices:
			ranks[field.start * width + column + index] = field.choices - index
		for index: int in 0 if field.choices else field.size:
			ranks[(field.start + index) * width + column + index] = -1.0
		column += field.choices if field.choices else field.size * (1 + int(has_spreads))
	return ranks
