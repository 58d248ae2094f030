@tool
extends RefCounted
## A network or a policy, as its file holds it. It never changes, so threads can share one.

const Architecture := preload("architecture.gd")
const Checks := preload("model_checks.gd")
const Files := preload("files.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const ModelFile := preload("model_file.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const Summary := preload("model_summary.gd")
const NETWORK := "network"
const POLICY := "policy"
## The tensors of a checkpoint have this prefix.
const CHECKPOINT := "trainer."

var architecture: Architecture
var tensors: Dictionary[String, Safetensors.Tensor] = {}
var labels := PackedStringArray()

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
	for name in file.tensors:
		if not name.begins_with(CHECKPOINT):
			model.tensors[name] = file.tensors[name]
	model.labels = summary.labels
	model._content = content
	var own := Architecture.new()
	own.graph = file.metadata.graph
	own.description = Json.with_integers(file.descriptions.model)
	own.description.erase("trainer")
	own.summary = summary
	own.is_imported = "dialect" in file.descriptions.graph
	own.tensors = model.tensors
	own._content = content
	model.architecture = own
	return Result.of(model)


func is_policy() -> bool:
	return architecture.summary.kind == POLICY


func to_content() -> PackedByteArray:
	_mutex.lock()
	if _content.is_empty():
		_content = architecture.pack(tensors, labels)
	_mutex.unlock()
	return _content


## A copy in which these tensors have other bytes.
func with_data(data: Dictionary, new_labels := labels) -> ModelFile:
	var model := ModelFile.new()
	model.architecture = architecture
	model.labels = new_labels
	model.tensors = tensors.duplicate()
	for name: String in data:
		model.tensors[name] = Safetensors.Tensor.new(tensors[name].shape, data[name])
	return model


## A copy with another graph, which has more tensors. They are zeros unless [param data] has them.
func with_graph(graph: String, shapes: Dictionary, data := {}) -> ModelFile:
	var model := with_data({})
	for name: String in shapes:
		var zeros := Floats.filled(Floats.count(shapes[name])).to_byte_array()
		model.tensors[name] = Safetensors.Tensor.new(shapes[name], data.get(name, zeros))
	var own := Architecture.new()
	own.graph = graph
	own.description = architecture.description
	own.summary = architecture.summary
	own.is_imported = architecture.is_imported
	own.tensors = model.tensors
	model.architecture = own
	return model
