@tool
extends RefCounted
## The arithmetic of dense.gd. Each operator takes two vectors, and a unary one ignores the second.

const Floats := preload("floats.gd")


## How many inputs an elementwise operator has, or 0 if there is no such operator.
static func arity(op: String) -> int:
	return 1 if op in _unary() else 2 if op in _binary() or op == "add" else 0


static func elementwise(op: String) -> Callable:
	if op == "add":
		return _sum
	return _each.bind(_unary()[op]) if arity(op) == 1 else _pairwise.bind(_binary()[op])


## A matrix in the form that [method product] takes: four columns to an element.
static func as_quads(matrix: PackedFloat32Array, width: int) -> PackedVector4Array:
	var padded := Floats.joined([[matrix.to_byte_array(), width, 0]], (width + 3) & ~3)
	return padded.to_vector4_array()


static func product(
	row: PackedFloat32Array, _same: PackedFloat32Array, matrix: PackedVector4Array, width: int
) -> PackedFloat32Array:
	var sums := PackedVector4Array()
	var quads := (width + 3) >> 2
	for quad in quads:
		var sum := Vector4.ZERO
		var index := quad
		for value in row:
			sum += matrix[index] * value
			index += quads
		sums.append(sum)
	return sums.to_byte_array().to_float32_array().slice(0, width)


static func transposed(matrix: PackedFloat32Array, width: int) -> PackedFloat32Array:
	var turned := PackedFloat32Array()
	for column in width:
		for index in range(column, matrix.size(), width):
			turned.append(matrix[index])
	return turned


static func joined(left: PackedFloat32Array, right: PackedFloat32Array) -> PackedFloat32Array:
	return left + right


static func part(
	row: PackedFloat32Array, _same: PackedFloat32Array, start: int, stop: int
) -> PackedFloat32Array:
	return row.slice(start, stop)


static func sum_of(row: PackedFloat32Array, _same: PackedFloat32Array) -> PackedFloat32Array:
	var total := 0.0
	for value in row:
		total += value
	return PackedFloat32Array([total])


static func max_of(row: PackedFloat32Array, _same: PackedFloat32Array) -> PackedFloat32Array:
	return PackedFloat32Array([Array(row).max()])


static func softmax_of(row: PackedFloat32Array, _same: PackedFloat32Array) -> PackedFloat32Array:
	var powers := _each(_pairwise(row, max_of(row, row), _subtract), row, exp)
	return _pairwise(powers, sum_of(powers, powers), _divide)


static func _unary() -> Dictionary[String, Callable]:
	return {
		"abs": absf,
		"atan": atan,
		"cos": cos,
		"exp": exp,
		"floor": floorf,
		"log": log,
		"relu": _relu,
		"sigmoid": _sigmoid,
		"sin": sin,
		"softplus": _softplus,
		"sqrt": sqrt,
		"tanh": tanh,
	}


static func _binary() -> Dictionary[String, Callable]:
	return {
		"divide": _divide,
		"equal": func(a: float, b: float) -> float: return float(a == b),
		"greater": func(a: float, b: float) -> float: return float(a > b),
		"mask": func(a: float, keep: float) -> float: return a if keep != 0.0 else 0.0,
		"maximum": maxf,
		"minimum": minf,
		"multiply": func(a: float, b: float) -> float: return a * b,
		"power": pow,
		"quotient": _divide,
		"subtract": _subtract,
	}


static func _each(
	row: PackedFloat32Array, _same: PackedFloat32Array, function: Callable
) -> PackedFloat32Array:
	var result := row.duplicate()
	for index in result.size():
		result[index] = function.call(row[index])
	return result


static func _pairwise(
	left: PackedFloat32Array, right: PackedFloat32Array, function: Callable
) -> PackedFloat32Array:
	var result := (left if left.size() > right.size() else right).duplicate()
	var left_step := int(left.size() > 1)
	var right_step := int(right.size() > 1)
	for index in result.size():
		result[index] = function.call(left[index * left_step], right[index * right_step])
	return result


# Every layer has one, so it is worth sparing the calls.
static func _sum(left: PackedFloat32Array, right: PackedFloat32Array) -> PackedFloat32Array:
	if left.size() < right.size():
		return _sum(right, left)
	var result := left.duplicate()
	var step := int(right.size() > 1)
	for index in result.size():
		result[index] += right[index * step]
	return result


static func _subtract(a: float, b: float) -> float:
	return a - b


static func _divide(a: float, b: float) -> float:
	return a / b


static func _relu(a: float) -> float:
	return 0.0 if a < 0.0 else a


static func _sigmoid(a: float) -> float:
	return 1.0 / (1.0 + exp(-a))


static func _softplus(a: float) -> float:
	return maxf(a, 0.0) + log(1.0 + exp(-absf(a)))
