@tool
extends "../baked/runner.gd"
## Runs an imported model in plain GDScript, with its lengths as they are, and a row at a time.

const Graph := preload("graph.gd")
const PlanFile := preload("../baked/plan_file.gd")
const Program := preload("program.gd")
const MOST_PROGRAMS := 8

## About how many multiply-adds a row takes, for each step if it has a sequence.
var work := 0

var _file: PlanFile
var _tensors: Dictionary
var _mutex := Mutex.new()
var _programs: Dictionary[Array, Program] = {}
var _carried: Dictionary[String, Tensor] = {}


func _init(file: PlanFile, forms: Array, tensors: Dictionary) -> void:
	_file = file
	_forms = forms
	_tensors = tensors


## Fails if even the smallest call is too much for plain GDScript.
@warning_ignore("integer_division")
func estimate_work() -> Result:
	var form: Form = _forms[-1]
	var lengths := {}
	for name: String in form.names:
		lengths[name] = int(form.entries[0].sizes[Form.LENGTH + name])
	var found := _program_for(form, lengths)
	# Those lengths may not suit the model, which is no fault of its own.
	if found.failed:
		return found if found.error == Graph.TOO_LARGE or lengths.is_empty() else Result.of(self)
	work = found.value.work / (lengths.values() + [1]).max()
	return Result.of(self)


func _most_rows(_work: Work) -> int:
	return 1


func _run(call: Work) -> Result:
	var form := call.form
	var found := _program_for(form, call.lengths)
	if found.failed:
		return found
	var program: Program = found.value
	var tensors := call.inputs.merged(_carried) if _state_shapes else call.inputs
	var given := {}
	for name: String in tensors:
		given["in/" + name] = tensors[name].bytes.to_float32_array()
	for port: String in form.lengths:
		var length := Formulas.value_of(form.lengths[port], call.lengths)
		var is_list := port in program.inputs and not program.inputs[port].shape.is_empty()
		given[port] = PackedFloat32Array(range(length) if is_list else [length])
	for port in program.inputs:
		if given.get(port, []).size() != program.inputs[port].size:
			return PlanFile.damaged(form.plans)
	return _outputs(form, program, program.run(call.query.tensors, given))


func _outputs(form: Form, program: Program, values: Dictionary) -> Result:
	var outputs := {}
	for port: String in values:
		var tensor := Tensor.new(program.outputs[port].shape, values[port].to_byte_array())
		outputs["" if port == "inexact" else port.trim_prefix("out/")] = tensor
	if not outputs.has_all(form.outputs.keys()):
		return PlanFile.damaged(form.plans)
	if values.get("inexact", [0.0])[0] == 0.0:
		for name: String in form.carry:
			_carried[form.carry[name]] = outputs[name]
	return Result.of(outputs)


# Gives a Program.
func _program_for(form: Form, lengths: Dictionary) -> Result:
	var key := [form.plans] + form.names.map(Callable.create(lengths, &"get"))
	_mutex.lock()
	var found := Result.of(_programs.get(key))
	if not found.value:
		var graph := Graph.new()
		var json: Variant = Formulas.filled_in(_file.json("graph/" + form.plans), lengths)
		found = graph.read_baked(json, _tensors, {}, _file.blob)
		found = found if found.failed else Result.of(graph.program)
	if not found.failed:
		if _programs.size() >= MOST_PROGRAMS and key not in _programs:
			_programs.erase(_programs.keys()[0])
		_programs[key] = found.value
	_mutex.unlock()
	return found
