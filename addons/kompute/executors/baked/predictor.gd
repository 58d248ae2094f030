@tool
@abstract
extends "../predictor.gd"
## A predictor that has the ports of a plan for one row, so it must take named inputs as rows.

## Whether it takes more than one row at a time.
var splits := true


func predict(query: Query) -> Result:
	if query.programs != PackedStringArray(["run"]):
		return super(query)
	var problem := _count_rows(query)
	if problem:
		return Result.failure(problem)
	var given := query.inputs
	query.inputs = {}
	for name in ports:
		if name in given and _is_computed(name):
			query.inputs[name] = _flat(given[name])
		elif name.begins_with("out/") and _is_computed(name):
			query.outputs[name] = 0
	var result := super(query)
	for name in ports:
		if not result.failed and ports[name].repeats in given:
			result.value[name] = _flat(given[ports[name].repeats])
	return result


@warning_ignore("integer_division")
func _count_rows(query: Query) -> String:
	var taken := ports.keys().filter(func(name: String) -> bool: return name.begins_with("in/"))
	var needed := taken.filter(_is_computed)
	if not (query.inputs.has_all(needed) and query.inputs.keys().all(taken.has)):
		var names := [query.inputs.keys(), taken].map(
			func(list: Array) -> Array: return list.map(_bare)
		)
		return "The inputs are %s, but the model takes %s." % names
	var counts := {}
	for name: String in needed:
		var size := _flat(query.inputs[name]).size()
		var width := Port.Floats.count(ports[name].shape)
		if size == 0 or size % width:
			var message := 'The input "%s" has %d values, which do not make whole rows of %d.'
			return message % [_bare(name), size, width]
		counts[size / width] = true
	query.rows = counts.keys()[0] if counts else 1
	if counts.size() > 1:
		return "The inputs have %s rows. Give each the same number." % [counts.keys()]
	if query.rows > 1 and not splits:
		return "Without Python this model runs on one row at a time, not on %d." % query.rows
	return ""


func _is_computed(port: String) -> bool:
	return not ports[port].places.is_empty()


static func _bare(port: String) -> String:
	return port.trim_prefix("in/")


static func _flat(input: Variant) -> PackedFloat32Array:
	return Port.Floats.flattened(input["values"] if input is Dictionary else input)
