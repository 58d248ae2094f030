@tool
extends RefCounted
## Runs an imported model on its inputs by name. Any thread may use it.

const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const NestedNumbers := preload("nested_numbers.gd")
const Placement := preload("../../executors/placement.gd")
const Query := preload("../../executors/query.gd")
const Request := preload("../../executors/request.gd")
const Result := preload("../../values/result.gd")


## Gives each output by name. [param query] has the call's pace and its state.
static func run(
	file: ModelFile, inputs: Dictionary, placement: Placement, request: Request, query: Query
) -> Result:
	query.tensors = file.tensors
	query.programs = ["run"]
	var summary := file.architecture.summary
	var size := 0
	for key: Variant in inputs:
		var input := packed(inputs[key], summary.inputs.get(str(key), []))
		if input.failed:
			return input.prefixed('The input "%s" cannot be used.' % key)
		query.inputs["in/%s" % key] = input.value
		size += (input.value["values"] if input.value is Dictionary else input.value).size()
	var rows := ceili(size / float(maxi(summary.row_size, 1)))
	# A state cannot follow a call to another executor.
	var found := placement.predictor(request, 1 if "carry" in request.file else rows)
	found = found if found.failed else found.value.predict(query)
	if found.failed:
		return found
	var outputs := {}
	for name: String in summary.outputs:
		if "out/" + name in found.value:
			var type: String = summary.output_types.get(name, "")
			outputs[name] = _in_type(found.value["out/" + name], type)
	return Result.of(outputs)


## Gives a packed array of numbers, or a Dictionary that has one and its shape. [param declared] is
## the input's shape, with -1 for a free length. It is empty if that is not known.
static func packed(given: Variant, declared := []) -> Result:
	if given is Dictionary:
		return _packed_with_shape(given, declared)
	var found := NestedNumbers.pack(given)
	if found.failed:
		return found
	var values: Variant = found.value.values
	var shape: Array = found.value.shape
	var free_count := declared.count(-1)
	var gives_lengths := free_count > 1 and shape.size() == declared.size()
	if gives_lengths or (declared.is_empty() and shape and values.size() > 1):
		return _shaped(values, shape, declared)
	if free_count <= 1 and not _groups_axes(shape, declared):
		return _misfit(shape, declared)
	return Result.of(values)


static func _packed_with_shape(given: Dictionary, declared: Array) -> Result:
	var values := NestedNumbers.pack(given.get("values"))
	var shape := NestedNumbers.pack(given.get("shape"))
	if values.failed or shape.failed:
		return Result.failure('Give rows, or a Dictionary with "values" and "shape".')
	var lengths := Array(PackedInt64Array(Array(shape.value.values)))
	var size: int = values.value.values.size()
	if -1 not in lengths and Floats.count(lengths) != size:
		return Result.failure("Its %d values do not fill the shape %s." % [size, lengths])
	return _shaped(values.value.values, lengths, declared)


static func _shaped(values: Variant, shape: Array, declared: Array) -> Result:
	if declared and shape.size() != declared.size():
		return _misfit(shape, declared)
	for axis in declared.size():
		if declared[axis] != -1 and shape[axis] not in [-1, declared[axis]]:
			return _misfit(shape, declared)
	return Result.of({"values": values, "shape": PackedInt64Array(shape)})


# Whether the arrays at each depth hold whole axes of the declared shape, as flat rows do.
@warning_ignore("integer_division")
static func _groups_axes(shape: Array, declared: Array) -> bool:
	var size := Floats.count(shape)
	var free_length := size / maxi(absi(Floats.count(declared)), 1)
	var whole_sizes := [1, size]
	var held := 1
	for axis in range(declared.size() - 1, -1, -1):
		held *= free_length if declared[axis] == -1 else declared[axis]
		whole_sizes.append(held)
	for depth in range(1, shape.size()):
		if Floats.count(shape.slice(depth)) not in whole_sizes:
			return false
	return true


static func _misfit(shape: Array, declared: Array) -> Result:
	var message := "It has the shape %s, but the model takes %s, where -1 is any length."
	return Result.failure(message % [shape, declared])


# Baked plans compute in floats, and hand an input back as it came, whatever an output's numpy type.
static func _in_type(values: Variant, type: String) -> Variant:
	if type.is_empty():
		return values
	if type.begins_with("float"):
		return Floats.flattened(values)
	if type == "bool":
		return values if values is PackedByteArray else PackedByteArray(Array(values))
	return values if values is PackedInt64Array else PackedInt64Array(Array(values))
