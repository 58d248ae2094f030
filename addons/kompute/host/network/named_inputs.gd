@tool
extends RefCounted
## Runs an imported model on its inputs by name. Any thread may use it.

const ModelFile := preload("../../files/model_file.gd")
const Pace := preload("../../executors/pace.gd")
const Placement := preload("../../executors/placement.gd")
const Query := preload("../../executors/query.gd")
const Request := preload("../../executors/request.gd")
const Result := preload("../../values/result.gd")
const Rows := preload("../../values/rows.gd")


## Gives each output by name.
static func run(
	file: ModelFile, inputs: Dictionary, placement: Placement, request: Request, pace: Pace
) -> Result:
	var query := Query.new()
	query.tensors = file.tensors
	query.programs = ["run"]
	query.pace = pace
	var size := 0
	for key: Variant in inputs:
		var input := packed(inputs[key])
		if input.failed:
			return input.prefixed('The input "%s" cannot be used.' % key)
		query.inputs["in/%s" % key] = input.value
		size += (input.value["values"] if input.value is Dictionary else input.value).size()
	var summary := file.architecture.summary
	var rows := ceili(size / float(maxi(summary.row_size, 1)))
	var found := placement.predictor(request, rows)
	found = found if found.failed else found.value.predict(query)
	if found.failed:
		return found
	var outputs := {}
	for name: String in summary.outputs:
		if "out/" + name in found.value:
			outputs[name] = _in_type(found.value["out/" + name], summary.output_types.get(name, ""))
	return Result.of(outputs)


## Gives a packed array of numbers, or a Dictionary that has one and its shape.
static func packed(rows: Variant) -> Result:
	if rows is Dictionary:
		var values := packed(rows.get("values"))
		var shape := Rows.pack_one_or_many(rows.get("shape"))
		if values.failed or values.value is Dictionary or shape.failed:
			return Result.failure('Give rows, or a Dictionary with "values" and "shape".')
		return Result.of(
			{"values": values.value, "shape": PackedInt64Array(Array(shape.value.floats()))}
		)
	if typeof(rows) in Rows.Numbers.PACKED:
		return Result.of(rows)
	var found := Rows.pack_one_or_many(rows)
	return found if found.failed else Result.of(found.value.floats())


# Baked plans compute in floats, whatever numpy type an output has.
static func _in_type(values: Variant, type: String) -> Variant:
	if values is not PackedFloat32Array or type.begins_with("float") or type.is_empty():
		return values
	if type == "bool":
		return PackedByteArray(Array(values))
	return PackedInt64Array(Array(values))
