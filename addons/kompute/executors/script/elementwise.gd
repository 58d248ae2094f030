@tool
extends RefCounted
## The operators of kpcore/graph/elementwise.py. Their inputs have equal sizes.

const ERF: Array[float] = [
	1.41896682e-07,
	-5.66907322e-06,
	8.76400974e-05,
	-0.000619790036,
	-0.000191826579,
	0.102769055,
	1.12837927,
]
const LARGEST_HALF := 65504.0


## What computes an operator of this many inputs. It is not valid if there is no such operator.
static func function(op: String, inputs: int) -> Callable:
	# Nearly every layer has one of these, so they are spared a call for each number.
	var looped := {["add", 2]: _add, ["multiply", 2]: _multiply, ["relu", 1]: _relu}
	if [op, inputs] in looped:
		return looped[[op, inputs]]
	if inputs == 1 and op in _unary():
		return _each.bind(_unary()[op])
	return _pairwise.bind(_binary()[op]) if inputs == 2 and op in _binary() else Callable()


static func _unary() -> Dictionary[String, Callable]:
	return {
		"abs": absf,
		"atan": atan,
		"cos": cos,
		"erf": _erf,
		"exp": exp,
		"floor": floorf,
		"half": _half,
		"is_nan": is_nan,
		"log": log,
		"round": _round_to_even,
		"sigmoid": func(a: float) -> float: return 1.0 / (1.0 + exp(-a)),
		"sin": sin,
		"softplus": func(a: float) -> float: return maxf(0.0, a) + log(1.0 + exp(-absf(a))),
		"sqrt": sqrt,
		"tanh": tanh,
	}


static func _binary() -> Dictionary[String, Callable]:
	return {
		"divide": _divide,
		"equal": func(a: float, b: float) -> float: return float(a == b),
		"greater": func(a: float, b: float) -> float: return float(a > b),
		"mask": func(a: float, keep: float) -> float: return a if keep != 0.0 else 0.0,
		"maximum": func(a: float, b: float) -> float: return a if is_nan(a) else maxf(a, b),
		"minimum": func(a: float, b: float) -> float: return a if is_nan(a) else minf(a, b),
		"noise": _noise,
		"power": pow,
		"quotient": _divide,
		"subtract": func(a: float, b: float) -> float: return a - b,
	}


static func _each(a: PackedFloat32Array, one: Callable) -> PackedFloat32Array:
	return Array(a).map(one)


static func _pairwise(
	a: PackedFloat32Array, b: PackedFloat32Array, one: Callable
) -> PackedFloat32Array:
	var result := a.duplicate()
	for index in result.size():
		result[index] = one.call(a[index], b[index])
	return result


static func _add(a: PackedFloat32Array, b: PackedFloat32Array) -> PackedFloat32Array:
	var result := a.duplicate()
	for index in result.size():
		result[index] += b[index]
	return result


static func _multiply(a: PackedFloat32Array, b: PackedFloat32Array) -> PackedFloat32Array:
	var result := a.duplicate()
	for index in result.size():
		result[index] *= b[index]
	return result


static func _relu(a: PackedFloat32Array) -> PackedFloat32Array:
	var result := a.duplicate()
	for index in result.size():
		if result[index] < 0.0:
			result[index] = 0.0
	return result


static func _divide(a: float, b: float) -> float:
	return a / b


static func _erf(a: float) -> float:
	var square := minf(a * a, 25.0)
	var factor := 0.0
	for coefficient in ERF:
		factor = factor * square + coefficient
	return tanh(a * factor)


static func _round_to_even(a: float) -> float:
	return 2.0 * roundf(a / 2.0) if absf(a - floorf(a)) == 0.5 else roundf(a)


static func _half(a: float) -> float:
	var exponent := maxi((_bits(a) >> 23 & 0xFF) - 127, -14)
	var unit := pow(2.0, exponent - 10)
	var rounded := _round_to_even(a / unit) * unit
	return rounded * INF if absf(rounded) > LARGEST_HALF else rounded


static func _noise(key: float, position: float) -> float:
	return (_scrambled(_scrambled(_bits(key)) ^ _bits(position)) >> 8) / float(1 << 24)


static func _scrambled(bits: int) -> int:
	var mixed := (bits ^ bits >> 16) * 0x85EBCA6B & 0xFFFFFFFF
	mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35 & 0xFFFFFFFF
	return mixed ^ mixed >> 16


static func _bits(a: float) -> int:
	return PackedFloat32Array([a]).to_byte_array().decode_u32(0)
