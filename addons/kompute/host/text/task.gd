@tool
extends RefCounted
## A language model's plans for embedding or for generating, open on a device.
##
## kpcore/onnx/operators/text/ explains their inputs, outputs and limits.

const Executors := preload("../../executors/executors.gd")
const ModelFile := preload("../../files/model_file.gd")
const Pace := preload("../../executors/pace.gd")
const Pipeline := preload("../../tokenizer/pipeline.gd")
const Predictor := preload("../../executors/predictor.gd")
const Query := preload("../../executors/query.gd")
const Result := preload("../../values/result.gd")
const NO_TOKEN := "The model's outputs are not numbers. Try another export of it."
## At this temperature all tokens are as good as equally likely, and nothing overflows.
const HOTTEST := 1e6

var tokenizer: Pipeline
var vocabulary: int
var max_length: int
var per_call: int

var _executors: Executors
var _predictor: Predictor
var _tensors: Dictionary
var _pace: Pace
var _state := 0


func _init(
	executors: Executors, predictor: Predictor, file: ModelFile, pipeline: Pipeline, pace: Pace
) -> void:
	_executors = executors
	_predictor = predictor
	_tensors = file.tensors
	_pace = pace
	tokenizer = pipeline
	vocabulary = predictor.limits.vocabulary
	max_length = predictor.limits.max_length
	per_call = predictor.limits.per_call


## Gives a vector for each list of ids, row after row. The longest list must be the first.
func embed(rows: Array) -> Result:
	var shape := [rows.size(), rows[0].size()]
	var tokens := []
	var mask := []
	for ids: PackedInt32Array in rows:
		for place: int in shape[1]:
			tokens.append(ids[place] if place < ids.size() else 0)
			mask.append(int(place < ids.size()))
	return _run({"tokens": _tensor(tokens, shape), "mask": _tensor(mask, shape)}, "vectors")


## Adds some ids to the text, or with [param is_first] begins a new one. It gives the next id.
func next_token(
	ids: PackedInt32Array, is_first: bool, temperature: float, top_k: int, random: float
) -> Result:
	var inputs := {
		"tokens": _tensor(Array(ids), [1, ids.size()]),
		"temperature": _tensor([0.0 if top_k == 1 else minf(temperature, HOTTEST)], [1]),
		"top_k": _tensor([mini(top_k, vocabulary) if top_k else vocabulary], [1]),
		"random": _tensor([random], [1]),
	}
	if is_first:
		# No earlier text has had this number.
		_state = RefCounted.new().get_instance_id()
	var found := _run(inputs, "next")
	if found.failed:
		return found
	return Result.of(int(found.value[0])) if found.value[0] >= 0 else Result.failure(NO_TOKEN)


## Runs the plan for a prompt, and the one for a single token.
func warm_up() -> Result:
	var found := next_token(PackedInt32Array([0, 0]).slice(0, per_call), true, 0.0, 0, 0.0)
	return found if found.failed else next_token([0], true, 0.0, 0, 0.0)


func too_long(what: String, count: int) -> Result:
	var message := "%s has %d tokens, but the model takes at most %d. Shorten it%s."
	var cure := ", or raise max_lengths in its import options if it has more positions"
	return Result.failure(message % [what, count, max_length, cure])


func _run(inputs: Dictionary, output: String) -> Result:
	if _pace.is_cancelled or _executors.is_interrupted:
		return Result.failure("", ERR_SKIP)
	var query := Query.new()
	query.tensors = _tensors
	query.programs = ["run"]
	query.pace = _pace
	query.is_long_work = true
	query.state = _state
	for name: String in inputs:
		query.inputs["in/%" + name] = inputs[name]
	var found := _predictor.predict(query)
	return found if found.failed else Result.of(found.value["out/%" + output])


static func _tensor(values: Array, shape: Array) -> Dictionary:
	return {"values": PackedFloat32Array(values), "shape": PackedInt64Array(shape)}
