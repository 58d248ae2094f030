@tool
@abstract
extends RefCounted
## A model's plans for predicting, whatever the number of rows. Any thread may use it.

const Port := preload("port.gd")
const Query := preload("query.gd")
const Result := preload("../values/result.gd")
## The code of a failure that the rows caused.
const BAD_ROWS := ERR_INVALID_DATA

## Their first axes say nothing, since any number of rows will do.
var ports: Dictionary[String, Port]
## A language model's, as kpcore/onnx/operators/text/wrapper.py lists them.
var limits := {}


## Writes, runs and reads in one go. It gives a [Dictionary] with the flat values of each output,
## and fails if an input is outside its port's bounds or an output is not finite.
func predict(query: Query) -> Result:
	var result := _predict(query)
	# Scanning the rows would take longer than predicting, so it waits until one is known to be bad.
	var problem := _problem_with_rows(query) if result.code == BAD_ROWS and query.rows > 0 else ""
	return Result.failure(problem, BAD_ROWS) if problem else result


## The port "y" for rows of the port "x", by a quicker way if there is one. If that gives nothing,
## call [method predict].
func predict_floats(_tensors: Dictionary, _rows: PackedFloat32Array) -> PackedFloat32Array:
	return []


@abstract func _predict(query: Query) -> Result

@warning_ignore("integer_division")
func _problem_with_rows(query: Query) -> String:
	for name: String in query.inputs:
		var values: PackedFloat32Array = query.inputs[name]
		var problem := ports[name].problem_with(values, values.size() / query.rows)
		if problem:
			return problem
	return ""


static func _overflow(row: int) -> Result:
	var cause := "its features are far larger than the model can take. Check that row."
	return Result.failure("The output for row %d overflows: %s" % [row, cause], BAD_ROWS)
