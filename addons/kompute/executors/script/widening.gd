@tool
extends RefCounted
## The operator "widen", which kpcore/graph/weights.py describes.

const Floats := preload("../../values/floats.gd")
const Program := preload("program.gd")
const Value := preload("value.gd")
## For each format, the codes in one element.
const PACKED := {"float32": 1, "float16": 1, "int8": 1, "uint8": 1, "uint4": 2}


## Gives null if the shapes or the attributes do not fit.
@warning_ignore("integer_division")
static func step(program: Program, given: Array[Value], attributes: Dictionary) -> Value:
	var packed: int = PACKED.get(attributes.get("format"), 0)
	var block: Variant = attributes.get("block", [1, 1])
	var has_block: bool = block is Array and block.size() == 2 and block.min() > 0
	if not (packed and has_block and given[0].shape) or given.size() > 3:
		return null
	var shape := given[0].shape.duplicate()
	shape[-1] *= packed
	var codes := given[0] if packed == 1 else program.step(_nibbles, [given[0]], shape)
	if given.size() == 1:
		return codes
	var columns := Floats.count(shape.slice(1))
	var down: int = (shape[0] + block[0] - 1) / block[0]
	var across: int = (columns + block[1] - 1) / block[1]
	var zeros := given[2] if given.size() == 3 else program.constant([0.0], [1])
	if given[1].size not in [1, down * across] or zeros.size not in [1, down * across]:
		return null
	var function := _dequantized.bind(columns, across, Vector2i(block[0], block[1]))
	return program.step(function, [codes, given[1], zeros], shape)


static func _nibbles(bytes: PackedFloat32Array) -> PackedFloat32Array:
	var codes := PackedFloat32Array()
	for byte: int in bytes:
		codes.append(byte & 15)
		codes.append(byte >> 4)
	return codes


@warning_ignore("integer_division")
static func _dequantized(
	codes: PackedFloat32Array,
	scales: PackedFloat32Array,
	zeros: PackedFloat32Array,
	columns: int,
	across: int,
	block: Vector2i
) -> PackedFloat32Array:
	var values := Floats.filled(codes.size())
	for index in codes.size():
		var own := index / columns / block.x * across + index % columns / block.y
		values[index] = (codes[index] - zeros[own % zeros.size()]) * scales[own % scales.size()]
	return values
