@tool
extends RefCounted
## What the header of a [code].kpmodel[/code] says. A part that is missing or malformed is empty.

const Files := preload("files.gd")

var inputs := {}
var outputs := {}
var labels := PackedStringArray()
var layers := []
var parameter_count := 0
## The values in one row of the first input, or 0 if that varies.
var row_size := 0


func _init(content: PackedByteArray) -> void:
	var file: Variant = Files.unpack(Files.MODEL, content, "", false)
	if file is not Dictionary:
		return
	labels = _list(file.model, "labels")
	for name: Variant in _list(file.model, "parameters"):
		parameter_count += _product(file.tensors[name].shape) if name in file.tensors else 0
	for layer: Variant in _list(file.model, "layers"):
		var texts := {"name": _text(layer, "name"), "description": _text(layer, "description")}
		layers.append(texts.merged({"shape": _shape(layer)}))
	for input: Variant in _list(file.graph, "inputs"):
		inputs[_text(input, "name")] = _shape(input)
	var last_shape: Array = [-1] + layers[-1].shape if layers else []
	for output: Variant in _list(file.graph, "outputs"):
		outputs[str(output)] = last_shape
	if inputs:
		row_size = _product(inputs.values()[0].slice(1))


static func _list(holder: Variant, key: String) -> Array:
	return holder[key] if holder is Dictionary and holder.get(key) is Array else []


static func _text(holder: Variant, key: String) -> String:
	return str(holder.get(key, "")) if holder is Dictionary else ""


static func _shape(holder: Variant) -> Array:
	return _list(holder, "shape").map(
		func(axis: Variant) -> int: return int(axis) if axis is float else -1
	)


static func _product(shape: Array) -> int:
	var size := 1
	for length: int in shape:
		size *= maxi(length, 0)
	return size
