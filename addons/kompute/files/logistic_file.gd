@tool
extends RefCounted
## A trained logistic regression, as its file holds it. It never changes, so threads can share one.

const Features := preload("../values/features.gd")
const Files := preload("files.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const LogisticFile := preload("logistic_file.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const StoredFeatures := preload("stored_features.gd")
const KIND := "logistic_regression"

## A [PackedInt32Array] or a [PackedStringArray], sorted.
var classes: Variant
var tensors: Dictionary[String, Safetensors.Tensor]
## The numbers in a row, and how they are made.
var width: int
var features := Features.new()

# The JSON that says how it was trained.
var _description: String


func _init(description: String, labels: Variant, parts: Dictionary) -> void:
	_description = description
	classes = labels
	tensors.assign(parts)
	width = tensors.mean.shape[0]


## Gives a LogisticFile.
static func from_content(content: PackedByteArray) -> Result:
	var unpacked := Files.unpack(Files.MODEL, content, "The file")
	if unpacked.failed:
		return unpacked
	var file: Safetensors.Contents = unpacked.value
	var kind := str(file.descriptions.model.get("kind")).left(40).strip_escapes()
	if kind != KIND:
		return Result.failure("It holds a model of kind %s, not a logistic regression." % kind)
	var labels := _labels_of(file.descriptions.model.get("classes"))
	if labels.failed:
		return labels
	var flaw := _flaw(file.tensors, output_count(labels.value.size()))
	if not flaw and Json.with_integers(file.descriptions.graph) != _graph_of(file.tensors):
		flaw = "its graph is not that of a logistic regression"
	if flaw:
		return Files.damaged("The file", flaw)
	var model := LogisticFile.new(file.metadata.model, labels.value, file.tensors)
	model.features = StoredFeatures.read(file.descriptions.model, model.width)
	var fits := model.features and model.features.names.size() in [0, model.width]
	return Result.of(model) if fits else Files.damaged("The file", StoredFeatures.FLAW)


## The JSON for a new model. [param seen] counts the rows behind its mean and variance.
static func describe(
	settings: Dictionary, labels: Variant, made: Features, seen: float, converged: bool
) -> String:
	var type := "str" if labels is PackedStringArray else "int32"
	var description := {"kind": KIND, "settings": settings, "classes": Array(labels)}
	description.merge({"class_type": type, "seen": seen, "converged": converged})
	if not made.is_plain():
		description.features = made.to_json()
	return Json.stringify(description)


## Two classes share one output.
static func output_count(class_count: int) -> int:
	return 1 if class_count == 2 else class_count


func to_content() -> PackedByteArray:
	return Files.pack(Files.MODEL, [Json.stringify(_graph_of(tensors)), _description], tensors)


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


static func _labels_of(values: Variant) -> Result:
	var listed: Array = values if values is Array else []
	var labels: Variant = PackedInt32Array()
	if listed.all(func(value: Variant) -> bool: return value is String):
		labels = PackedStringArray(listed)
	elif listed.all(func(value: Variant) -> bool: return value is float or value is bool):
		for value: Variant in listed:
			labels.append(int(value))
			if labels[-1] != float(value):
				var cure := "Train the model with 32-bit integers or strings as labels."
				return Result.failure(
					"The label %s does not fit a PackedInt32Array. %s" % [value, cure]
				)
	for index in range(1, maxi(labels.size(), 2)):
		if index >= labels.size() or labels[index - 1] >= labels[index]:
			return Files.damaged("The file", "its classes are not two or more, in order")
	return Result.of(labels)


static func _flaw(parts: Dictionary, outputs: int) -> String:
	var length := func(name: String) -> int:
		return parts[name].data.size() >> 2 if name in parts else 0
	var inputs: int = maxi(length.call("mean"), 1)
	var shapes := {
		"weights": [outputs, inputs],
		"bias": [outputs],
		"mean": [inputs],
		"variance": [inputs],
		"losses": [length.call("losses")],
	}
	for name: String in shapes:
		var tensor: Safetensors.Tensor = parts.get(name)
		var fits: bool = tensor and tensor.dtype == "F32" and tensor.shape == shapes[name]
		if not fits or not Floats.are_finite(tensor.data):
			return "%s is not a finite float32 tensor of shape %s" % [name, shapes[name]]
	var least: float = Array(parts.variance.data.to_float32_array()).min()
	return "a variance is negative" if least < 0.0 else ""
