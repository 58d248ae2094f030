@tool
extends RefCounted
## A tensor that a program will have.

const Floats := preload("../../values/floats.gd")
const Value := preload("value.gd")

var shape: Array
var size: int
## Its place among the program's tensors.
var slot: int
## Whether it is the same for every row.
var is_fixed: bool


func _init(lengths: Array, place: int, fixed: bool) -> void:
	shape = lengths
	size = Floats.count(lengths)
	slot = place
	is_fixed = fixed


func reshaped(lengths: Array) -> Value:
	return Value.new(lengths, slot, is_fixed)
