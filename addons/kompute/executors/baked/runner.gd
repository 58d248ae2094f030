@tool
@abstract
extends "../predictor.gd"
## Runs an imported model's baked plans on named inputs of any lengths, and carries its state.

const Floats := preload("../../values/floats.gd")
const Form := preload("form.gd")
const Formulas := preload("formulas.gd")
const Tensor := preload("../../values/tensor.gd")
const INEXACT := (
	"An integer in the inputs or in the model's work is beyond ±16,777,215, overflows its type or "
	+ "is an index out of range, or a NaN had to be sorted. Baked plans compute in 32-bit floats, "
	+ 'so check the inputs, or run the model with Python and device = "auto".'
)


## One call, or one pass of it.
class Work:
	var form: Form
	var query: Query
	var lengths: Dictionary
	## By name. A state that is not among them is as the last call left it.
	var inputs: Dictionary[String, Tensor] = {}

	func part(first: int, count: int) -> Work:
		var own := Work.new()
		own.form = form
		own.query = query
		own.lengths = lengths.merged({form.rows: count}, true)
		own.inputs = inputs.duplicate()
		for name: String in form.input_rows:
			own.inputs[name] = inputs[name].part(form.input_rows[name], first, count)
		return own


var _forms: Array
# The shape of each carried input, and the Query.state that they belong to.
var _state_shapes := {}
var _state := 0


func predict(query: Query) -> Result:
	var failures := []
	if _forms[0].carry and query.state != _state:
		_state = query.state
		_state_shapes = {}
	for form: Form in _forms:
		var work := _work_for(form, query)
		if not work.failed:
			return _perform(work.value)
		failures.append(work)
	return failures[0]


func _predict(query: Query) -> Result:
	return predict(query)


## The most rows that one pass of this work should have.
@abstract func _most_rows(work: Work) -> int

## Gives a Tensor for each output that is not carried, and for "inexact" under the name "".
@abstract func _run(work: Work) -> Result


# Gives a Work, if the query's inputs fit the form.
func _work_for(form: Form, query: Query) -> Result:
	var work := Work.new()
	var given := query.inputs.keys().map(func(port: String) -> String: return port.substr(3))
	var taken := form.inputs.keys().filter(func(name: String) -> bool: return name != form.keys)
	var needed := taken.filter(func(name: String) -> bool: return name not in form.carry.values())
	if not (needed.all(given.has) and given.all((taken + form.dummies).has)):
		var message := "The inputs are %s, but the model takes %s."
		return Result.failure(message % [given, taken + form.dummies])
	var shapes := {}
	for name: String in taken.filter(given.has):
		var tensor := _tensor_for(form, name, query.inputs["in/" + name])
		if tensor.failed:
			return tensor
		work.inputs[name] = tensor.value
		shapes[name] = tensor.value.shape
	shapes.merge(_state_shapes)
	work.lengths = form.lengths_in(shapes)
	for name: String in form.names:
		work.lengths.get_or_add(name, int(name not in form.empty))
	for name: String in form.inputs.keys().filter(func(own: String) -> bool: return own not in shapes):
		var shape := Formulas.shape_of(form.inputs[name], work.lengths)
		work.inputs[name] = _keys(shape) if name == form.keys else Tensor.zeros(shape)
	work.form = form
	work.query = query
	var problem := form.problem_with(shapes, work.lengths)
	return Result.failure(problem) if problem else Result.of(work)


func _perform(work: Work) -> Result:
	var form := work.form
	var count: int = work.lengths.get(form.rows, 1)
	var most := _most_rows(work) if count > 1 else 1
	var passes := []
	for first in range(0, count, most):
		var done := _run(work.part(first, mini(most, count - first)) if count > most else work)
		if done.failed:
			return done
		if "" in done.value and done.value[""].bytes.decode_float(0) != 0.0:
			return Result.failure(INEXACT)
		passes.append(done.value)
	var outputs := {}
	for name: String in form.outputs:
		if name in form.carry:
			_state_shapes[form.carry[name]] = Formulas.shape_of(form.outputs[name], work.lengths)
			continue
		var parts := passes.map(func(found: Dictionary) -> Tensor: return found[name])
		var is_split := parts.size() > 1 and name in form.output_rows
		var whole: Tensor = Tensor.joined(parts, form.output_rows[name]) if is_split else parts[0]
		outputs["out/" + name] = whole.bytes.to_float32_array()
	for name: String in form.repeats:
		if "in/" + form.repeats[name] in work.query.inputs:
			outputs["out/" + name] = _values(work.query.inputs["in/" + form.repeats[name]]).duplicate()
	return Result.of(outputs)


# Gives a Tensor, from a packed array or from a Dictionary with "values" and "shape".
@warning_ignore("integer_division")
static func _tensor_for(form: Form, name: String, given: Variant) -> Result:
	var values := Floats.flattened(_values(given))
	var declared := Formulas.declared(form.inputs[name])
	var shape := Array(given.shape) if given is Dictionary else declared.duplicate()
	var known := absi(Floats.count(shape))
	if shape.count(-1) > 1:
		var message := 'The input "%s" has several free lengths, in the shape %s. %s'
		var cure := 'Nest its Arrays, or give {"values": rows, "shape": [...]}, with every length.'
		return Result.failure(message % [name, shape, cure])
	if -1 in shape and known and values.size() % known == 0:
		shape[shape.find(-1)] = values.size() / known
	if Floats.count(shape) != values.size() or shape.size() != declared.size():
		return Result.failure(_misfit(name, values.size(), declared))
	var problem := form.problem_with_values(name, values, shape)
	if problem:
		return Result.failure('The input "%s" cannot be used. %s' % [name, problem], BAD_ROWS)
	return Result.of(Tensor.new(shape, values.to_byte_array()))


@warning_ignore("integer_division")
static func _misfit(name: String, size: int, declared: Array) -> String:
	var width := maxi(absi(Floats.count(declared)), 1)
	if -1 in declared:
		var message := 'The input "%s" has %d values, which do not make whole rows of %d.'
		return message % [name, size, width]
	if declared.slice(0, 1) == [1] and size > width and size % width == 0:
		return "Without Python this model runs on one row at a time, not on %d." % (size / width)
	return 'The input "%s" has %d values, but the model takes %d.' % [name, size, width]


static func _keys(shape: Array) -> Tensor:
	return Tensor.new(shape, Floats.random(shape[0], RandomNumberGenerator.new()).to_byte_array())


static func _values(input: Variant) -> Variant:
	return input["values"] if input is Dictionary else input
