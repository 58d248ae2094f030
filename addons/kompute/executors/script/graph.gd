@tool
extends RefCounted
## Reads a graph into a program. The graph may come from anyone.

const Checks := preload("../../files/model_checks.gd")
const Floats := preload("../../values/floats.gd")
const Json := preload("../../files/json.gd")
const Operators := preload("operators.gd")
const Port := preload("../port.gd")
const Program := preload("program.gd")
const Result := preload("../../values/result.gd")
const NODE := {"op": TYPE_STRING, "inputs": [TYPE_STRING], "output": TYPE_STRING, "attributes": {}}
const SHAPE := [[1, 1 << 30]]
const WHOLE := [-(1 << 30), 1 << 30]
## The form that kpcore/bake/plans.py writes.
const BAKED := {
	"variables": {"*": [[0, 1 << 30]]},
	"constants": {"*": {"shape": SHAPE}},
	"outputs": {"*": TYPE_STRING},
}
const KEEP_EMPTY := ["reshape", "transpose", "expand", "half"]
const TOO_LARGE := "The model takes over 67 million multiply-adds a row: too many for GDScript."

var program := Program.new()
var operators := Operators.new(program)

var _values: Dictionary[String, Program.Value] = {}


## Reads the graph of a model file, whose one output goes to [param port].
func read_stored(graph: Dictionary, tensors: Dictionary, port: String) -> Result:
	var inputs: Variant = graph.get("inputs")
	var has_ends := Json.fits(
		graph, {"inputs": [{"name": TYPE_STRING, "shape": TYPE_ARRAY}], "outputs": [TYPE_STRING]}
	)
	if not (has_ends and inputs and graph.outputs and _is_shape(inputs[0].shape.slice(1))):
		return _unreadable("its input or its output")
	for name: String in tensors:
		if tensors[name].dtype == "F32":
			_add_tensor(name, name, tensors)
	_values[inputs[0].name] = program.input("x", [1] + _whole(inputs[0].shape.slice(1)))
	return _read_nodes(graph, {port: graph.outputs[0]})


## Reads a baked graph. [param shapes] replaces those of some inputs, and [param blob] gives the
## bytes of a constant.
func read_baked(graph: Variant, tensors: Dictionary, shapes := {}, blob := Callable()) -> Result:
	if not Json.fits(graph, BAKED):
		return _unreadable("its baked graph")
	for name: String in graph.variables:
		if name.begins_with(Port.TENSOR):
			_add_tensor(name, name.trim_prefix(Port.TENSOR), tensors)
		else:
			_values[name] = program.input(name, shapes.get(name, _whole(graph.variables[name])))
	for name: String in graph.constants:
		var constant: Dictionary = graph.constants[name]
		var values: PackedFloat32Array = (
			blob.call(str(constant.get("blob"))).to_float32_array() if blob else constant["values"]
		)
		if values.size() == Floats.count(constant.shape):
			_values[name] = program.constant(values, _whole(constant.shape))
	return _read_nodes(graph, graph.outputs)


func _add_tensor(name: String, stored_as: String, tensors: Dictionary) -> void:
	var tensor: RefCounted = tensors.get(stored_as)
	if (
		tensor
		and tensor.dtype in Checks.COMPRESSED_TYPES
		and tensor.data
		and tensor.shape.size() <= Operators.MOST_AXES
	):
		_values[name] = program.tensor(stored_as, tensor.shape)


func _read_nodes(graph: Dictionary, outputs: Dictionary) -> Result:
	if graph.get("nodes") is not Array:
		return _unreadable("its operators")
	for node: Variant in graph.nodes:
		if not (Json.fits(node, NODE) and node.inputs and _values.has_all(node.inputs)):
			return _unreadable("one of its operators")
		var given: Array[Program.Value] = []
		given.assign(node.inputs.map(Callable.create(_values, &"get")))
		# A state that grows starts empty, and adds nothing to what is joined to it.
		if node.op == "concatenate" and given.any(_is_filled):
			given.assign(given.filter(_is_filled))
		elif node.op in KEEP_EMPTY and not _is_filled(given[0]):
			_values[node.output] = given[0]
			continue
		var attributes := {}
		for name: String in node.attributes:
			var value: Variant = node.attributes[name]
			if value is String or Json.fits(value, WHOLE) or Json.fits(value, [WHOLE]):
				attributes[name] = Json.with_integers(value)
		_values[node.output] = operators.apply(node.op, given, attributes)
		if program.is_too_large():
			return Result.failure(TOO_LARGE)
		if not _values[node.output]:
			return _unreadable('its operator "%s"' % node.op.left(40).strip_escapes())
	if not _values.has_all(outputs.values()):
		return _unreadable("its output")
	for port: String in outputs:
		program.outputs[port] = _values[outputs[port]]
	return Result.failure(TOO_LARGE) if program.is_too_large() else Result.of()


static func _is_filled(value: Program.Value) -> bool:
	return value.size > 0


static func _is_shape(lengths: Array) -> bool:
	return Json.fits(lengths, SHAPE) and lengths.size() < Operators.MOST_AXES


static func _whole(lengths: Array) -> Array:
	return Array(PackedInt64Array(lengths))


static func _unreadable(part: String) -> Result:
	return Result.failure(
		"The model is damaged: %s cannot be used. Restore it." % part, ERR_FILE_CORRUPT
	)
