@tool
extends RefCounted
## Turns the operators of kpcore/graph into the steps of a program.
##
## A graph may come from anyone, so an operator gives null if its shapes or attributes do not fit.

const Elementwise := preload("elementwise.gd")
const Floats := preload("../../values/floats.gd")
const Kernels := preload("kernels.gd")
const Program := preload("program.gd")
const Recurrences := preload("recurrences.gd")
const Value := preload("value.gd")
const Widening := preload("widening.gd")
const MOST_AXES := 8
# How many inputs those take that are not elementwise.
const INPUTS: Dictionary[String, int] = {
	"dropout": 1,
	"stop_gradient": 1,
	"reshape": 1,
	"transpose": 1,
	"expand": 1,
	"slice": 1,
	"sum": 1,
	"max": 1,
	"gather": 2,
	"matmul": 2,
	"conv2d": 2,
	"conv2d_images": 2,
}

## If an input picks rows of a table, how many there are.
var index_limit := 0

var _program: Program


func _init(program: Program) -> void:
	_program = program


## Each attribute is an [int], an [Array] of them, or a [String].
func apply(op: String, given: Array[Value], attributes: Dictionary) -> Value:
	var result: Value
	if op == "concatenate":
		result = given[0]
		for index in range(1, given.size()):
			result = (
				_concatenate(result, given[index], _number(attributes, "axis")) if result else null
			)
	elif op in ["gru", "lstm"]:
		result = _recurrence(op == "gru", given)
	elif op == "widen":
		result = Widening.step(_program, given, attributes)
	elif op not in INPUTS:
		result = _elementwise(Elementwise.function(op, given.size()), given)
	elif given.size() == INPUTS[op]:
		result = callv("_" + op, Array(given) + [attributes])
	var is_sound := result and result.shape.size() <= MOST_AXES and result.size > 0
	return result if is_sound else null


func _dropout(a: Value, _attributes: Dictionary) -> Value:
	return a


func _stop_gradient(a: Value, _attributes: Dictionary) -> Value:
	return a


@warning_ignore("integer_division")
func _reshape(a: Value, attributes: Dictionary) -> Value:
	var shape := _list(attributes, "shape").duplicate()
	if -1 in shape:
		shape[shape.find(-1)] = a.size / maxi(1, -Floats.count(shape))
	var fits: bool = Floats.count(shape) == a.size and (shape + [1]).min() > 0
	return a.reshaped(shape) if fits else null


func _transpose(a: Value, attributes: Dictionary) -> Value:
	var axes := _list(attributes, "axes")
	var all := range(a.shape.size())
	return _ordered(a, axes) if axes.size() == all.size() and all.all(axes.has) else null


func _expand(a: Value, attributes: Dictionary) -> Value:
	var shape := _list(attributes, "shape").duplicate()
	if shape.size() != a.shape.size():
		return null
	for axis in shape.size():
		shape[axis] = a.shape[axis] if shape[axis] == -1 else shape[axis]
		if shape[axis] < 1 or a.shape[axis] not in [1, shape[axis]]:
			return null
	return _broadcast(a, shape)


@warning_ignore("integer_division")
func _slice(a: Value, attributes: Dictionary) -> Value:
	var axis := _number(attributes, "axis")
	var start := _number(attributes, "start")
	var stop := _number(attributes, "stop")
	var step := _number(attributes, "step") if "step" in attributes else 1
	if not (
		_has_axis(a, axis) and 0 <= start and start < stop and stop <= a.shape[axis] and step > 0
	):
		return null
	var shape := a.shape.duplicate()
	var strides := _strides(a.shape)
	var offset: int = start * strides[axis]
	shape[axis] = (stop - start + step - 1) / step
	if step == 1 and Floats.count(shape.slice(0, axis)) == 1:
		return _program.step(Kernels.part.bind(offset, offset + Floats.count(shape)), [a], shape)
	strides[axis] *= step
	return _view(a, shape, strides, offset)


func _sum(a: Value, attributes: Dictionary) -> Value:
	return _reduce(a, _list(attributes, "axes"), Kernels.sums)


func _max(a: Value, attributes: Dictionary) -> Value:
	return _reduce(a, _list(attributes, "axes"), Kernels.maxima)


func _gather(table: Value, indices: Value, _attributes: Dictionary) -> Value:
	if table.shape.is_empty():
		return null
	for input: Value in _program.inputs.values():
		if input.slot == indices.slot:
			index_limit = mini(index_limit, table.shape[0]) if index_limit else table.shape[0]
	var row := table.shape.slice(1)
	return _program.step(
		Kernels.gather.bind(Floats.count(row)), [table, indices], indices.shape + row
	)


func _matmul(a: Value, b: Value, _attributes := {}) -> Value:
	var axes := a.shape.size()
	if axes not in [2, 3] or b.shape.size() != axes:
		return null
	if a.shape.slice(0, -2) != b.shape.slice(0, -2) or a.shape[-1] != b.shape[-2]:
		return null
	var width: int = b.shape[-1]
	var quads := _program.step(Kernels.as_quads.bind(width), [b], b.shape)
	var multiply := Kernels.product.bind(a.shape[-2], a.shape[-1], width)
	var work := Floats.count([a.size, (width + 3) & ~3])
	return _program.step(multiply, [a, quads], a.shape.slice(0, -1) + [width], work)


@warning_ignore("integer_division")
func _conv2d(x: Value, w: Value, attributes: Dictionary) -> Value:
	var window := _window(x.shape, w.shape, attributes)
	if not window:
		return null
	var groups: int = x.shape[1] / w.shape[1]
	var places := window.shape[1] as int
	var depth := Floats.count(w.shape.slice(1))
	var filters := _ordered(w.reshaped([groups, w.shape[0] / groups, depth]), [0, 2, 1])
	var stacks: int = x.shape[0] * groups
	filters = _broadcast(filters.reshaped([1] + filters.shape), [x.shape[0]] + filters.shape)
	var under := _program.step(Kernels.take, [x, window], [stacks, places, depth])
	var y := _matmul(under, filters.reshaped([stacks] + filters.shape.slice(2)))
	var size := _output_size(x.shape, w.shape, attributes)
	return _ordered(y, [0, 2, 1]).reshaped([x.shape[0], w.shape[0], size.x, size.y])


# The transposed convolution.
@warning_ignore("integer_division")
func _conv2d_images(g: Value, w: Value, attributes: Dictionary) -> Value:
	var groups := _number(attributes, "groups") if "groups" in attributes else 1
	if g.shape.size() != 4 or w.shape.size() != 4 or groups < 1:
		return null
	var shape := [g.shape[0], Floats.count([w.shape[1], groups])] + _list(attributes, "size")
	var window := _window(shape, w.shape, attributes)
	var size := _output_size(shape, w.shape, attributes) if window else Vector2i.ZERO
	if g.shape.slice(1) != [w.shape[0], size.x, size.y]:
		return null
	var stacks: int = g.shape[0] * groups
	var sizes := [groups, w.shape[0] / groups, Floats.count(w.shape.slice(1))]
	var filters := _broadcast(w.reshaped([1] + sizes), [g.shape[0]] + sizes)
	var by_place := _ordered(g.reshaped([stacks, sizes[1], window.shape[1]]), [0, 2, 1])
	var shares := _matmul(by_place, filters.reshaped([stacks] + sizes.slice(1)))
	return _program.step(
		Kernels.scatter.bind(Floats.count(shape)), [shares, window], shape, shares.size
	)


func _recurrence(is_gru: bool, given: Array[Value]) -> Value:
	if given.size() < 2 or given[0].shape.size() != 3 or given[1].shape.size() != 2:
		return null
	var size: int = given[1].shape[0]
	var width := size * (3 if is_gru else 4)
	var steps := given[0].shape.slice(0, 2)
	var shape := steps + [size]
	var expected := [steps + [width], [size, width], [width], steps, shape]
	expected.resize(2 if not is_gru else 5 if given.size() == 5 else 3)
	if given.map(func(value: Value) -> Array: return value.shape) != expected:
		return null
	var operands := given.duplicate()
	operands[1] = _program.step(Kernels.as_quads.bind(width), [given[1]], given[1].shape)
	while is_gru and operands.size() < 5:
		operands.append(_program.constant([], [0]))
	var scan := Recurrences.gru if is_gru else Recurrences.lstm
	var work := Floats.count([given[0].size, size + 4 * Program.NUMBER_WORK])
	return _program.step(scan.bind(shape), operands, shape, work)


# The places under a filter, as (images times groups, the filter's positions, its weights).
@warning_ignore("integer_division")
func _window(x: Array, w: Array, attributes: Dictionary) -> Value:
	var groups := _number(attributes, "groups") if "groups" in attributes else 1
	if x.size() != 4 or w.size() != 4 or groups < 1 or x.min() < 1 or Floats.count(x) > 1 << 30:
		return null
	var steps := _steps(attributes)
	if x[1] != Floats.count([w[1], groups]) or w[0] % groups or steps.is_empty():
		return null
	var output := _output_size(x, w, attributes)
	if output.x < 1 or output.y < 1:
		return null
	var sizes := [w[1], Vector2i(x[2], x[3]), Vector2i(w[2], w[3]), output, steps]
	var shape := [x[0] * groups, Floats.count([output.x, output.y]), Floats.count(w.slice(1))]
	var find := Kernels.patches.bindv(sizes + [shape[0]])
	return _program.step(find, [], shape)


@warning_ignore("integer_division")
func _output_size(x: Array, w: Array, attributes: Dictionary) -> Vector2i:
	var steps := _steps(attributes)
	var size := Vector2i.ZERO
	for axis in 2:
		var room: int = x[2 + axis] + 2 * steps[1][axis] - (w[2 + axis] - 1) * steps[2][axis] - 1
		size[axis] = room / steps[0][axis] + 1 if room >= 0 else 0
	return size


func _concatenate(a: Value, b: Value, axis: int) -> Value:
	if not (_has_axis(a, axis) and a.shape.size() == b.shape.size()):
		return null
	var shape := b.shape.duplicate()
	shape[axis] = a.shape[axis]
	if shape != a.shape:
		return null
	shape[axis] += b.shape[axis]
	return _program.step(
		Kernels.interleaved.bind(Floats.count(shape.slice(0, axis))), [a, b], shape
	)


func _elementwise(function: Callable, given: Array[Value]) -> Value:
	if not function.is_valid():
		return null
	var shape := []
	for axis in range(-maxi(given[0].shape.size(), given[-1].shape.size()), 0):
		var lengths := given.map(
			func(a: Value) -> int: return a.shape[axis] if -axis <= a.shape.size() else 1
		)
		if lengths.min() not in [1, lengths.max()]:
			return null
		shape.append(lengths.max())
	var operands: Array[Value] = []
	operands.assign(given.map(_broadcast.bind(shape)))
	return _program.step(function, operands, shape)


func _reduce(a: Value, axes: Array, kernel: Callable) -> Value:
	var kept := range(a.shape.size()).filter(func(axis: int) -> bool: return axis not in axes)
	if kept.size() + axes.size() != a.shape.size():
		return null
	var shape := a.shape.duplicate()
	for axis: int in axes:
		shape[axis] = 1
	var length := Floats.count(axes.map(a.shape.get))
	return _program.step(kernel.bind(length), [_ordered(a, kept + axes)], shape, a.size)


func _broadcast(a: Value, shape: Array) -> Value:
	if a.size == Floats.count(shape):
		return a.reshaped(shape)
	if a.size == 1:
		return _program.step(Kernels.repeated.bind(Floats.count(shape)), [a], shape)
	var own := a.shape.duplicate()
	while own.size() < shape.size():
		own.push_front(1)
	var strides := _strides(own)
	for axis in own.size():
		strides[axis] *= int(own[axis] > 1)
	return _view(a, shape, strides, 0)


func _ordered(a: Value, axes: Array) -> Value:
	var shape := axes.map(a.shape.get)
	var long := axes.filter(func(axis: int) -> bool: return a.shape[axis] > 1)
	var sorted := long.duplicate()
	sorted.sort()
	return (
		a.reshaped(shape) if long == sorted else _view(a, shape, axes.map(_strides(a.shape).get), 0)
	)


func _view(a: Value, shape: Array, strides: Array, offset: int) -> Value:
	var places := _program.step(Kernels.places.bind(shape, strides, offset), [], shape)
	return _program.step(Kernels.take, [a, places], shape)


# A convolution's stride, padding and dilation, or nothing if they are not sound.
static func _steps(attributes: Dictionary) -> Array[Vector2i]:
	var steps: Array[Vector2i] = []
	for name: String in ["stride", "padding", "dilation"]:
		var pair := _list(attributes.merged({"dilation": [1, 1]}), name)
		if pair.size() != 2 or pair.min() < int(name != "padding") or pair.max() > 0xFFFF:
			return []
		steps.append(Vector2i(pair[0], pair[1]))
	return steps


static func _strides(shape: Array) -> Array:
	return range(shape.size()).map(
		func(axis: int) -> int: return Floats.count(shape.slice(axis + 1))
	)


static func _has_axis(a: Value, axis: int) -> bool:
	return axis >= 0 and axis < a.shape.size()


static func _number(attributes: Dictionary, name: String) -> int:
	return attributes[name] if attributes.get(name) is int else -1


static func _list(attributes: Dictionary, name: String) -> Array:
	return attributes[name] if attributes.get(name) is Array else []
