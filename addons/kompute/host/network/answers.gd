@tool
extends RefCounted
## From what a model's outputs mean to a node's answers: "predict", "probabilities" or "classes".

const ModelFile := preload("../../files/model_file.gd")
const Query := preload("../../executors/query.gd")
const Result := preload("../../values/result.gd")
const UNTRAINED := "The model is not trained yet. Call train() and await finished, or load one."


## Why the model has no such answer, or nothing. [param width] counts a row's outputs, or is 0.
static func problem(file: ModelFile, program: String, width: int) -> String:
	if program == "predict" or file.samples == 0:
		return "" if program == "predict" else UNTRAINED
	var meaning := file.output_meaning()
	if meaning == "class_ids" and program == "probabilities":
		return "The model gives only each row's class, and no probabilities. Use predict_classes."
	if meaning == "numbers" and (program == "probabilities" or width == 1):
		return (
			"The model was trained to give numbers, not classes. Use predict, or train it with "
			+ "string labels."
		)
	return ""


## A query that lacks only its rows.
static func query_for(file: ModelFile, program: String, width: int) -> Query:
	var query := Query.new()
	query.tensors = file.tensors
	query.programs = ["predict"]
	query.outputs = {"y": 0}
	if program != "predict" and file.output_meaning() != "class_ids":
		var classes := maxi(width, 2)
		classes = mini(file.labels.size(), classes) if file.labels else classes
		query.decode_classes(program, width, classes, _link(file))
	return query


## Gives the one output of such a query, as a node gives it.
static func from(outputs: Result, file: ModelFile, program: String) -> Result:
	if outputs.failed or program != "classes":
		return outputs if outputs.failed else Result.of(outputs.value.values()[0])
	var indices := Array(PackedInt32Array(Array(outputs.value.values()[0])))
	if file.labels.is_empty():
		return Result.of(PackedInt32Array(indices))
	if indices and (indices.min() < 0 or indices.max() >= file.labels.size()):
		var message := "The model gave a class beyond its %d labels. Give it one for each class."
		return Result.failure(message % file.labels.size())
	return Result.of(PackedStringArray(indices.map(file.labels.get)))


static func _link(file: ModelFile) -> Query.Link:
	var meaning := file.output_meaning()
	if meaning == "probabilities":
		return Query.Link.SHARES if file.labels else Query.Link.AS_GIVEN
	return Query.Link.SIGMOID if meaning == "binary_logits" else Query.Link.SOFTMAX
