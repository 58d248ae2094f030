@tool
extends RefCounted
## Computes a dense model's graph in plain GDScript, a row at a time. Any thread may use it.

const Floats := preload("floats.gd")
const Math := preload("dense_math.gd")
const VIEWS: Array[String] = ["dropout", "stop_gradient", "reshape"]
## A few bytes of graph can describe any amount of work. This much takes seconds for each row.
const MOST_WORK := 1 << 26
## What it costs to make one number, in multiply-adds.
const NUMBER_WORK := 4
const MOST_AXES := 64

## What it cannot compute, such as an operator's name. It is empty if the graph is dense.
var obstacle := ""
## About how many multiply-adds a row takes.
var work := 0
## How many numbers a row has.
var width: int
## Of one row.
var output_shape := []

# While the graph is read, each value has a shape for one row and a slot in this list. The first is
# the input's, and those that do not depend on the input are filled at once.
var _slots: Array[PackedFloat32Array] = [PackedFloat32Array()]
var _values := {}
# Each is a function, the slots of its two inputs, and the slot of its output.
var _steps: Array[Array] = []
var _output := 0


## [param graph] is as a model file holds it, and may be anything. [param shape] is that of a row.
func _init(graph: Dictionary, tensors: Dictionary, shape: Array) -> void:
	obstacle = "an unknown graph"
	width = maxi(Floats.count(shape), 1)
	if shape.size() > MOST_AXES:
		return
	if not (_lists(graph, "inputs", TYPE_DICTIONARY) and _lists(graph, "nodes", TYPE_DICTIONARY)):
		return
	for name: String in tensors:
		if tensors[name].dtype == "F32" and tensors[name].data:
			_values[name] = _new_value(tensors[name].shape, tensors[name].data.to_float32_array())
	_values[graph.inputs[0].get("name")] = {"shape": [1] + shape, "slot": 0}
	for node: Dictionary in graph.nodes:
		if not _add(node) or _is_too_large():
			var op := str(node.get("op")).left(40)
			obstacle = "a model this large" if _is_too_large() else op if op else obstacle
			_slots.clear()
			_steps.clear()
			return
	if _lists(graph, "outputs", TYPE_STRING) and graph.outputs[0] in _values:
		_output = _values[graph.outputs[0]].slot
		output_shape = _values[graph.outputs[0]].shape.slice(1)
		obstacle = ""


## The outputs, row after row.
func run(rows: PackedFloat32Array) -> PackedFloat32Array:
	var slots := _slots.duplicate()
	var outputs := PackedFloat32Array()
	for first in range(0, rows.size(), width):
		slots[0] = rows.slice(first, first + width)
		for step in _steps:
			slots[step[3]] = step[0].call(slots[step[1]], slots[step[2]])
		outputs.append_array(slots[_output])
	return outputs


func _add(node: Dictionary) -> bool:
	if not _lists(node, "inputs", TYPE_STRING) or not _values.has_all(node.inputs):
		return false
	var op := str(node.get("op"))
	var given: Array = node.inputs.map(func(name: String) -> Dictionary: return _values[name])
	var settings: Dictionary = node.attributes if node.get("attributes") is Dictionary else {}
	var value := {}
	if op in VIEWS:
		value = {"shape": _reshaped(given[0].shape, settings), "slot": given[0].slot}
	elif op in ["matmul", "linear"] and given.size() == (2 if op == "matmul" else 3):
		value = _product(given[0], given[1] if op == "matmul" else _turned(given[1]))
		value = _mapped("add", value, given[2]) if value and op == "linear" else value
	elif op == "transpose" and _whole(settings.get("axes")) == [1, 0]:
		value = _turned(given[0])
	elif op == "concatenate":
		value = given.reduce(_joined.bind(settings))
	elif op in ["sum", "max", "softmax", "slice"]:
		value = _along_row(op, given[0], settings)
	elif given.size() == Math.arity(op):
		value = _mapped(op, given[0], given[-1])
	_values[node.get("output")] = value
	return not value.is_empty() and not value.shape.is_empty()


func _product(row: Dictionary, matrix: Dictionary) -> Dictionary:
	if not matrix or matrix.shape.size() != 2 or not _slots[matrix.slot] or not _is_row(row):
		return {}
	if row.shape[-1] != matrix.shape[0]:
		return {}
	var length: int = matrix.shape[1]
	work += maxi(matrix.shape[0], NUMBER_WORK) * ((length + 3) & ~3)
	if _is_too_large():
		return {}
	var multiply := Math.product.bind(Math.as_quads(_slots[matrix.slot], length), length)
	return _step(multiply, row, row, row.shape.slice(0, -1) + [length])


func _turned(matrix: Dictionary) -> Dictionary:
	if matrix.shape.size() != 2 or not _slots[matrix.slot]:
		return {}
	work += _slots[matrix.slot].size()
	if _is_too_large():
		return {}
	var turned := Math.transposed(_slots[matrix.slot], matrix.shape[1])
	return _new_value([matrix.shape[1], matrix.shape[0]], turned)


func _mapped(op: String, left: Dictionary, right: Dictionary) -> Dictionary:
	var shapes := [left.shape, right.shape]
	var sizes := shapes.map(Floats.count)
	if 1 not in sizes and _trimmed(left.shape) != _trimmed(right.shape):
		return {}
	var shape: Array = shapes[sizes.find(sizes.max())].duplicate()
	while shape.size() < maxi(left.shape.size(), right.shape.size()):
		shape.push_front(1)
	return _step(Math.elementwise(op), left, right, shape)


func _joined(left: Dictionary, right: Dictionary, settings: Dictionary) -> Dictionary:
	if not (left and _is_row(left) and _is_row(right) and _is_last(left, [settings.get("axis")])):
		return {}
	var length: int = left.shape[-1] + right.shape[-1]
	return _step(Math.joined, left, right, left.shape.slice(0, -1) + [length])


func _along_row(op: String, row: Dictionary, settings: Dictionary) -> Dictionary:
	var axes: Variant = settings.get("axes", [settings.get("axis", row.shape.size() - 1)])
	if not _is_row(row) or not _is_last(row, axes):
		return {}
	var leading: Array = row.shape.slice(0, -1)
	if op != "slice":
		var length: int = row.shape[-1] if op == "softmax" else 1
		return _step(Callable(Math, op + "_of"), row, row, leading + [length])
	var span := _whole([settings.get("start"), settings.get("stop"), settings.get("step", 1)])
	if not span or span[2] != 1 or span[0] < 0 or span[0] >= span[1] or span[1] > row.shape[-1]:
		return {}
	return _step(Math.part.bind(span[0], span[1]), row, row, leading + [span[1] - span[0]])


func _step(function: Callable, left: Dictionary, right: Dictionary, shape: Array) -> Dictionary:
	work += NUMBER_WORK * maxi(Floats.count(shape), Floats.count(left.shape))
	if _is_too_large():
		return {}
	if _slots[left.slot] and _slots[right.slot]:
		return _new_value(shape, function.call(_slots[left.slot], _slots[right.slot]))
	var value := _new_value(shape, PackedFloat32Array())
	_steps.append([function, left.slot, right.slot, value.slot])
	return value


func _is_too_large() -> bool:
	return work + NUMBER_WORK * width > MOST_WORK


func _new_value(shape: Array, data: PackedFloat32Array) -> Dictionary:
	_slots.append(data)
	return {"shape": shape if shape else [1], "slot": _slots.size() - 1}


@warning_ignore("integer_division")
static func _reshaped(shape: Array, settings: Dictionary) -> Array:
	var result := _whole(settings.get("shape", shape))
	if result.size() > MOST_AXES:
		return []
	if -1 in result:
		result[result.find(-1)] = Floats.count(shape) / maxi(1, -Floats.count(result))
	return (
		result
		if result and result.min() > 0 and Floats.count(result) == Floats.count(shape)
		else []
	)


static func _is_row(value: Dictionary) -> bool:
	return not value.shape.is_empty() and Floats.count(value.shape) == value.shape[-1]


static func _is_last(value: Dictionary, axes: Variant) -> bool:
	return _whole(axes) == [value.shape.size() - 1]


static func _trimmed(shape: Array) -> Array:
	return _trimmed(shape.slice(1)) if shape.size() > 1 and shape[0] == 1 else shape


# JSON gives every number as a float. The result is empty unless all are numbers.
static func _whole(numbers: Variant) -> Array:
	if numbers is not Array or not numbers.all(_is_number):
		return []
	return Array(PackedInt64Array(numbers))


static func _is_number(value: Variant) -> bool:
	return value is float or value is int


static func _lists(owner: Dictionary, key: String, type: int) -> bool:
	var items: Variant = owner.get(key)
	if items is not Array or items.is_empty():
		return false
	return items.all(func(item: Variant) -> bool: return typeof(item) == type)
