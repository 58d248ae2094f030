@tool
extends RefCounted
## A trained logistic regression, as its file holds it. It never changes, so threads can share it.

const Dense := preload("dense.gd")
const Files := preload("../files/files.gd")
const Floats := preload("floats.gd")
const Json := preload("../files/json.gd")
const KIND := "logistic_regression"

## A [PackedInt32Array] or a [PackedStringArray], sorted.
var classes: Variant
var features: int
var tensors: Dictionary

# A Dictionary, or the exact text of one.
var _description: Variant
var _dense: Dense


func _init(description: Variant, labels: Variant, parts: Dictionary) -> void:
	_description = description
	classes = labels
	tensors = parts
	features = parts.mean.shape[0]


## The model in a file's bytes, or a [String] that says why there is none.
static func from_content(content: PackedByteArray) -> Variant:
	var file: Variant = Files.unpack(Files.MODEL, content, "The file")
	if file is not Dictionary:
		return file.message
	if str(file.model.get("kind")) != KIND:
		return "It holds a model of kind %s, not a logistic regression." % [file.model.get("kind")]
	var labels: Variant = _labels_of(file.model.get("classes"))
	if labels is String:
		return labels
	var flaw := _flaw(file.tensors, 1 if labels.size() == 2 else labels.size())
	if flaw:
		return Files.damaged("The file", flaw).message
	if Json.with_integers(file.graph) != _graph_of(file.tensors):
		return Files.damaged("The file", "its graph is not that of a logistic regression").message
	return new(file.metadata.model, labels, file.tensors)


func to_content() -> PackedByteArray:
	var text: String = _description if _description is String else Json.stringify(_description)
	return Files.pack(Files.MODEL, [Json.stringify(_graph_of(tensors)), text], tensors)


func part(name: String) -> PackedFloat32Array:
	return tensors[name].data.to_float32_array()


func dense() -> Dense:
	if not _dense:
		_dense = Dense.new(_graph_of(tensors), tensors, [features])
	return _dense


static func _graph_of(parts: Dictionary) -> Dictionary:
	var link := "sigmoid" if parts.bias.shape[0] == 1 else "softmax"
	return {
		"inputs": [{"name": "x", "dtype": "float32", "shape": ["rows", parts.mean.shape[0]]}],
		"nodes":
		[
			{"op": "subtract", "inputs": ["x", "mean"], "output": "centered"},
			{"op": "linear", "inputs": ["centered", "weights", "bias"], "output": "scores"},
			{"op": link, "inputs": ["scores"], "output": "probabilities"},
		],
		"outputs": ["probabilities"],
	}


static func _labels_of(values: Variant) -> Variant:
	var listed: Array = values if values is Array else []
	var labels: Variant = PackedInt32Array()
	if listed.all(func(value: Variant) -> bool: return value is String):
		labels = PackedStringArray(listed)
	elif listed.all(func(value: Variant) -> bool: return value is float or value is bool):
		for value: Variant in listed:
			labels.append(int(value))
			if labels[-1] != float(value):
				return (
					"The label %s does not fit a PackedInt32Array. " % value
					+ "Train the model with 32-bit integers or strings as labels."
				)
	for index in range(1, maxi(labels.size(), 2)):
		if index >= labels.size() or labels[index - 1] >= labels[index]:
			return Files.damaged("The file", "its classes are not two or more, in order").message
	return labels


static func _flaw(parts: Dictionary, outputs: int) -> String:
	var length := func(name: String) -> int:
		return parts[name].data.size() >> 2 if name in parts else 0
	var width: int = maxi(length.call("mean"), 1)
	var shapes := {
		"weights": [outputs, width],
		"bias": [outputs],
		"mean": [width],
		"variance": [width],
		"losses": [length.call("losses")],
	}
	for name: String in shapes:
		var tensor: Dictionary = parts.get(name, {})
		var fits: bool = tensor and tensor.dtype == "F32" and tensor.shape == shapes[name]
		if not fits or not Floats.are_finite(tensor.data):
			return "%s is not a finite float32 tensor of shape %s" % [name, shapes[name]]
	var least: float = Array(parts.variance.data.to_float32_array()).min()
	return "a variance is negative" if least < 0.0 else ""
