@tool
extends RefCounted
## A named tensor of a plan. kpcore/compiler/ports.py explains each field.

const Floats := preload("../values/floats.gd")
const Port := preload("port.gd")
## Goes before the name of a model's tensor.
const TENSOR := "tensor/"
const TYPE_BYTES: Dictionary[String, int] = {
	"float32": 4, "int32": 4, "uint32": 4, "float16": 2, "int8": 1, "uint8": 1
}


## Where some consecutive rows lie.
class Place:
	var buffer: String
	var offset: int
	var rows: int


var role: String
var type: String
var shape: Array
var places: Array[Place] = []
var pitch: int
var length: String
var changes: bool
var names: Array
var repeats: String
## The numbers in one row, and the bytes that they take.
var width: int
var row_bytes: int

# The values that it may hold, if it is an input that has bounds, and what one is called.
var _noun := ""
var _low: float
var _high: float
var _is_whole: bool


func _init(json: Dictionary) -> void:
	role = json.role
	type = json.type
	shape = Array(PackedInt64Array(json.shape))
	pitch = json.get("pitch", 0)
	length = json.get("length", "")
	changes = json.get("changes", false)
	names = json.get("names", [])
	repeats = json.get("repeats", "")
	width = Floats.count(shape.slice(1))
	row_bytes = width * TYPE_BYTES[type]
	for listed: Array in json.places:
		places.append(Place.new())
		places[-1].buffer = listed[0]
		places[-1].offset = listed[1]
		places[-1].rows = listed[2]
	if "bounds" in json:
		_noun = json.bounds[0]
		_low = json.bounds[1]
		_high = json.bounds[2]
		_is_whole = json.bounds[3]


static func all_from(json: Dictionary) -> Dictionary[String, Port]:
	var ports: Dictionary[String, Port] = {}
	for name: String in json:
		ports[name] = Port.new(json[name])
	return ports


## The bytes from the start of a row to the end of the last of so many.
func extent(rows: int) -> int:
	return (rows - 1) * (pitch if pitch else row_bytes) + row_bytes


## One number, or an array of them, as this port holds it. Bytes stay as they are.
func encode(value: Variant) -> PackedByteArray:
	if typeof(value) >= TYPE_PACKED_BYTE_ARRAY:
		return value if value is PackedByteArray else value.to_byte_array()
	if type == "float32":
		return PackedFloat32Array([value]).to_byte_array()
	return PackedInt32Array([int(value)]).to_byte_array()


## What is wrong with rows of [param given_width] values for this port, or nothing.
@warning_ignore("integer_division")
func problem_with(values: PackedFloat32Array, given_width: int) -> String:
	var index := _find_outside(values) if _noun else -1
	if index < 0:
		return ""
	var row := index / given_width
	var spelt := Floats.spelt(values[index])
	if _low == -_high and not _is_whole:
		var message := "Row %d, %s %d is %s. It must be finite and within ±%s: remove or replace it."
		return message % [row, _noun, index % given_width, spelt, String.num_scientific(_high)]
	var kind := "whole numbers" if _is_whole else "numbers"
	return (
		"Row %d has %s %s. The model takes %s from %d to %d."
		% [row, _noun, spelt, kind, _low, _high]
	)


func _find_outside(values: PackedFloat32Array) -> int:
	if _low == -_high and not _is_whole:
		return Floats.find_beyond(values, _high)
	for index in values.size():
		var value := values[index]
		if not (value >= _low and value <= _high) or (_is_whole and value != floorf(value)):
			return index
	return -1
