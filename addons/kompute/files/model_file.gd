@tool
extends RefCounted
## A network or a policy, as its file holds it. It never changes, so threads can share one.

const Architecture := preload("architecture.gd")
const Checks := preload("model_checks.gd")
const Features := preload("../values/features.gd")
const Files := preload("files.gd")
const Json := preload("json.gd")
const ModelFile := preload("model_file.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const StoredFeatures := preload("stored_features.gd")
const Summary := preload("model_summary.gd")
const NETWORK := "network"
const POLICY := "policy"
## The tensors of a checkpoint have this prefix.
const CHECKPOINT := "trainer."

var architecture: Architecture
var tensors: Dictionary[String, Safetensors.Tensor] = {}
var labels := PackedStringArray()
var features := Features.new()
## The most samples that one training has had, or -1 if the weights came from elsewhere.
var samples := -1
## What training made of its outputs. docs/formats.md lists the values.
var meaning := ""
## Whether a policy has learned with masks, which its ONNX export then takes.
var is_masked := false

var _mutex := Mutex.new()
var _content := PackedByteArray()


## Gives a ModelFile of one of these kinds.
static func from_content(content: PackedByteArray, kinds: Array) -> Result:
	var unpacked := Files.unpack(Files.MODEL, content, "The file")
	if unpacked.failed:
		return unpacked
	var file: Safetensors.Contents = unpacked.value
	var summary := Summary.new(content)
	if summary.kind not in kinds:
		var message := "The model is a %s, not a %s. Give it to its own node."
		return Result.failure(message % [summary.kind.left(40).strip_escapes(), kinds[0]])
	var flaw := Checks.flaw(file.descriptions.graph, summary)
	if flaw:
		return Files.damaged("The file", flaw)
	var model := ModelFile.new()
	model.features = StoredFeatures.read(summary.about, summary.row_size)
	if not model.features or (model.features.names and summary.inputs.values()[0].size() != 2):
		return Files.damaged("The file", StoredFeatures.FLAW)
	model.samples = summary.about.get("samples", -1)
	model.meaning = summary.about.get("meaning", "")
	model.is_masked = "masked" in summary.about
	for name in file.tensors:
		if not name.begins_with(CHECKPOINT):
			model.tensors[name] = file.tensors[name]
	model.labels = summary.labels
	model._content = content
	var own := Architecture.new()
	own.graph = file.metadata.graph
	own.description = Json.with_integers(file.descriptions.model)
	for key: String in ["trainer", "features", "samples", "meaning", "masked"]:
		own.description.erase(key)
	own.summary = summary
	own.is_imported = "dialect" in file.descriptions.graph
	own.tensors = model.tensors
	own._content = content
	model.architecture = own
	return Result.of(model)


func is_policy() -> bool:
	return architecture.summary.kind == POLICY


## What its outputs are: "class_ids", or one of the values of [member meaning].
func output_meaning() -> String:
	return architecture.head() if architecture.head() else meaning if meaning else "logits"


func to_content() -> PackedByteArray:
	_mutex.lock()
	if _content.is_empty():
		_content = architecture.pack(tensors, _learned())
	_mutex.unlock()
	return _content


## A copy in which these tensors have other bytes.
func with_data(data: Dictionary, new_labels := labels) -> ModelFile:
	var model := ModelFile.new()
	model.architecture = architecture
	model.labels = new_labels
	model.features = features
	model.samples = samples
	model.meaning = meaning
	model.is_masked = is_masked
	model.tensors = tensors.duplicate()
	for name: String in data:
		model.tensors[name] = Safetensors.Tensor.new(tensors[name].shape, data[name])
	return model


## A copy with another graph. It has these tensors too, in the place of any that it had.
func with_graph(graph: String, more: Dictionary, layers := []) -> ModelFile:
	var model := with_data({})
	model.tensors.merge(more, true)
	var own := Architecture.new()
	own.graph = graph
	own.description = architecture.description.merged({"layers": layers} if layers else {}, true)
	own.is_imported = architecture.is_imported
	own.tensors = model.tensors
	own.summary = Summary.new(own.content())
	model.architecture = own
	return model


func floats(tensor: String) -> PackedFloat32Array:
	return tensors[tensor].data.to_float32_array()


func _learned() -> Dictionary:
	var about := {"labels": Array(labels)} if labels else {}
	if samples >= 0:
		about.samples = samples
	if meaning:
		about.meaning = meaning
	if is_masked:
		about.masked = true
	if not features.is_plain():
		about.features = features.to_json()
	return about
