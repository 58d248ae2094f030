@tool
@abstract
extends "../predictor.gd"
## A predictor that has the ports of a plan for one row, so it must take named inputs as rows.

const INEXACT := (
	"An integer in the inputs or in the model's work is beyond ±16,777,215, overflows its type or "
	+ "is an index out of range, or a NaN had to be sorted. Baked plans compute in 32-bit floats, "
	+ 'so check the inputs, or run the model with Python and device = "auto".'
)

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
	if "keys" in ports:
		query.inputs["keys"] = draw_keys(query.rows, RandomNumberGenerator.new())
	for name in ports:
		if name in given and _is_shared(name):
			query.settings[name] = Port.Floats.flattened(_values(given[name]))
		elif name in given and _is_computed(name):
			query.inputs[name] = Port.Floats.flattened(_values(given[name]))
		elif (name.begins_with("out/") or name == "inexact") and _is_computed(name):
			query.outputs[name] = 0
	var result := super(query)
	if result.failed:
		return result
	if Port.Floats.find_beyond(result.value.get("inexact", []), 0.0) >= 0:
		return Result.failure(INEXACT)
	for name in ports:
		if ports[name].repeats in given:
			result.value[name] = _values(given[ports[name].repeats]).duplicate()
	return result


## The port "keys" of a plan that draws random numbers.
static func draw_keys(rows: int, random: RandomNumberGenerator) -> PackedFloat32Array:
	var keys := Port.Floats.filled(rows)
	for row in rows:
		keys[row] = random.randf()
	return keys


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
		var size: int = _values(query.inputs[name]).size()
		var width := Port.Floats.count(ports[name].shape)
		if _is_shared(name):
			var flaw := _problem_with_shared(name, _values(query.inputs[name]))
			if flaw:
				return 'The input "%s" is the same for all rows. %s' % [_bare(name), flaw]
			continue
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


func _problem_with_shared(port: String, given: Variant) -> String:
	var size := Port.Floats.count(ports[port].shape)
	if given.size() != size:
		return "It has %d values, but the model takes %d." % [given.size(), size]
	return ports[port].problem_with(Port.Floats.flattened(given), size)


func _is_shared(port: String) -> bool:
	return ports[port].role == "setting" and _is_computed(port)


func _is_computed(port: String) -> bool:
	return not ports[port].places.is_empty()


static func _bare(port: String) -> String:
	return port.trim_prefix("in/")


static func _values(input: Variant) -> Variant:
	return input["values"] if input is Dictionary else input
