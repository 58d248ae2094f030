@tool
extends RefCounted
## What the header of a [code].kpmodel[/code] says. A part that is missing or malformed is empty.

const Files := preload("files.gd")
# Larger lengths and products count as this, so that no sum of them overflows.
const _VAST := 1 << 31

## The [code]model[/code] description, parsed.
var about := {}
var kind := ""
var inputs := {}
var outputs := {}
## The numpy type of each output of an imported model.
var output_types := {}
var labels := PackedStringArray()
var layers := []
var parameter_count := 0
## The values in one row of all its inputs, or 0 if that varies.
var row_size := 0


func _init(content: PackedByteArray) -> void:
	var file := Files.unpack(Files.MODEL, content, "", false)
	if not file.failed:
		_read(file.value.descriptions.graph, file.value.descriptions.model, file.value.tensors)


func _read(graph: Dictionary, description: Dictionary, tensors: Dictionary) -> void:
	about = description
	kind = _text(about, "kind")
	labels = _list(about, "labels")
	for name: Variant in _list(about, "parameters"):
		parameter_count += _product(tensors[str(name)].shape) if str(name) in tensors else 0
	for name: Variant in _list(about, "compressed"):
		var is_half: bool = str(name) in tensors and tensors[str(name)].dtype == "F16"
		parameter_count += _product(tensors[str(name)].shape) if is_half else 0
	for layer: Variant in _list(about, "layers"):
		var texts := {"name": _text(layer, "name"), "description": _text(layer, "description")}
		layers.append(texts.merged({"shape": _shape(layer)}))
	for input: Variant in _list(graph, "inputs"):
		inputs[_text(input, "name")] = _shape(input)
	var last_shape: Array = [-1] + layers[-1].shape if layers else []
	for output: Variant in _list(graph, "outputs"):
		# Only an imported model names its outputs.
		if output is Dictionary:
			outputs[_text(output, "name")] = _shape(output)
			output_types[_text(output, "name")] = _text(output, "dtype")
		else:
			outputs["y"] = last_shape
	_measure_row(_list(graph, "nodes"))


# An input that is only handed back, such as a policy's unused state, is no part of a row.
func _measure_row(nodes: Array) -> void:
	var used := {}
	for node: Variant in nodes:
		if _text(node, "op") != "Identity" or not outputs.has_all(_list(node, "outputs")):
			for name: Variant in _list(node, "inputs"):
				used[name] = true
	var sizes := PackedInt64Array()
	for name: String in inputs:
		if name in used:
			sizes.append(_product(inputs[name].slice(1)))
	if 0 not in sizes:
		for size in sizes:
			row_size += size


static func _list(holder: Variant, key: String) -> Array:
	return holder[key] if holder is Dictionary and holder.get(key) is Array else []


static func _text(holder: Variant, key: String) -> String:
	return str(holder.get(key, "")) if holder is Dictionary else ""


static func _shape(holder: Variant) -> Array:
	return _list(holder, "shape").map(
		func(axis: Variant) -> int: return int(clampf(axis, -1, _VAST)) if axis is float else -1
	)


static func _product(shape: Array) -> int:
	var size := 1
	for length: int in shape:
		size = mini(size * clampi(length, 0, _VAST), _VAST)
	return size
