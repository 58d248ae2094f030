@tool
extends RefCounted
## A network, as its file holds it. It never changes, so threads can share it.

const Baked := preload("baked.gd")
const Dense := preload("dense.gd")
const Files := preload("../files/files.gd")
const Floats := preload("floats.gd")
const Library := preload("library.gd")
const Safetensors := preload("../files/safetensors.gd")
const Summary := preload("../files/model_summary.gd")
const KIND := "network"
## The tensors that standardise the input, and those of a checkpoint, have these prefixes.
const STATISTICS := "input."
const CHECKPOINT := "trainer."

var tensors: Dictionary
var labels: PackedStringArray
var is_imported: bool
## Of one row. It is empty if the file leaves a length open.
var input_shape: Array

var _graph: String
var _description: Dictionary
# Each of these is worked out when it is first needed.
var _content := PackedByteArray()
var _architecture := ""
var _dense: Dense
var _has_baked_graph := false
var _plans: Baked


## The model that a KomputeModel's source describes, or a [String] that says why there is none.
static func from_source(given: Dictionary, library: Library) -> Variant:
	if "content" in given:
		return from_content(given.content)
	var what := "this network's layers and seed"
	var baked: Variant = library.find(
		start_request(given), what, func() -> Dictionary: return given
	)
	return baked if baked is String else from_content(baked.blob("model"))


static func start_request(given: Dictionary) -> Dictionary:
	var layers := JSON.stringify(_with_integers(given.layers), "", true, true)
	var shape := str(Array(given.input_shape))
	return {"kind": "start", "input_shape": shape, "layers": layers, "seed": str(given.seed)}


## The model in a file's bytes, or a [String] that says why there is none.
static func from_content(content: PackedByteArray) -> Variant:
	var file: Variant = Files.unpack(Files.MODEL, content, "The file")
	if file is not Dictionary:
		return file.message
	if str(file.model.get("kind")) != KIND:
		return (
			"The model is a %s, not a network. Give it to its own node." % [file.model.get("kind")]
		)
	var summary := Summary.new(content)
	if file.model.get("parameters") is not Array or summary.inputs.is_empty():
		return Files.damaged("The file", "it lacks its parameters or its inputs").message
	var model := new()
	model._content = content
	model._graph = file.metadata.graph
	model._description = _with_integers(file.model)
	model._description.erase("trainer")
	model.labels = summary.labels
	model.is_imported = "dialect" in file.graph
	model.input_shape = summary.inputs.values()[0].slice(1) if summary.row_size > 0 else []
	for name: String in file.tensors:
		var tensor: Dictionary = file.tensors[name]
		if (
			model._is_variable(name)
			and not (tensor.dtype == "F32" and Floats.are_finite(tensor.data))
		):
			return Files.damaged("The file", "%s is not a finite float32 tensor" % name).message
		if not name.begins_with(CHECKPOINT):
			model.tensors[name] = tensor
	return model


func to_content() -> PackedByteArray:
	if _content.is_empty():
		var description := _description.merged({"labels": Array(labels)}, true)
		_content = Files.pack(Files.MODEL, [_graph, Safetensors.to_json(description)], tensors)
	return _content


## A copy that standardises its input. The plans that predict give [param facts]. Without
## [param statistics], the mean and the scale, it serves only to find plans.
func normalized(facts: Dictionary, statistics: Array[PackedFloat32Array] = []) -> RefCounted:
	var shape := Array(PackedInt64Array(facts.shape))
	var added := {}
	for name: String in [facts.mean, facts.scale]:
		var data := Floats.zeros(4 * Floats.count(shape))
		if statistics:
			data = statistics[added.size()].to_byte_array()
		added[name] = {"dtype": "F32", "shape": shape, "data": data}
	return changed(added, labels, facts.graph)


## A copy with these tensors replaced or added, and perhaps another graph.
func changed(new_tensors: Dictionary, new_labels: PackedStringArray, graph := "") -> RefCounted:
	var model := new()
	model.tensors = tensors.merged(new_tensors, true)
	model.labels = new_labels
	model.is_imported = is_imported
	model.input_shape = input_shape
	model._graph = graph if graph else _graph
	model._description = _description
	if not graph:
		model._architecture = _architecture
		model._plans = _plans
	return model


## A digest of all that its plans depend on. kpcore/bake/network.py finds the same.
func architecture() -> String:
	if _architecture.is_empty():
		var names := PackedStringArray(tensors.keys())
		names.sort()
		var text := _graph
		var fixed := {}
		for name in names:
			text += name + str(tensors[name].shape)
			if not _is_variable(name):
				fixed[name] = tensors[name]
		_architecture = Safetensors.digest(text, fixed)
	return _architecture


## An imported model's plans hold its graph as plain GDScript takes it, so pass them if they exist.
func dense(plans: Baked = null) -> Dense:
	if plans and plans.has_blob("dense") and not _has_baked_graph:
		var file: Dictionary = Files.unpack(Files.MODEL, plans.blob("dense"), "")
		var shape := Array(PackedInt64Array(plans.facts.input_shape))
		_dense = Dense.new(file.graph, file.tensors.merged(tensors), shape)
		_has_baked_graph = true
	if not _dense:
		_dense = Dense.new(JSON.parse_string(_graph), tensors, input_shape)
	return _dense


## Its plans that predict, or a [String] that says why there are none.
func prediction_plans(library: Library) -> Variant:
	if not _plans:
		var request := {"kind": "predict", "model": architecture()}
		var found: Variant = library.find(request, "predicting with this network", _source)
		if found is String:
			return found
		_plans = found
	return _plans


## Its plans that train with a node's settings, or a [String] that says why there are none.
func training_plans(library: Library, settings: Dictionary) -> Variant:
	var frozen: PackedStringArray = settings.frozen.duplicate()
	frozen.sort()
	var request := {"kind": "train", "model": architecture()}
	request.merge({"batch_size": str(settings.batch_size), "frozen": ",".join(frozen)})
	var what := "training this network with batch_size %d" % settings.batch_size
	return library.find(request, what + (" and %s frozen" % [frozen] if frozen else ""), _source)


func _source() -> Dictionary:
	return {"content": to_content()}


func _is_variable(name: String) -> bool:
	return name in _description.parameters or name in [STATISTICS + "mean", STATISTICS + "scale"]


# Godot reads every number in JSON as a float, and would write a shape back as such.
static func _with_integers(value: Variant) -> Variant:
	if value is Array:
		return value.map(_with_integers)
	if value is Dictionary:
		var copy := {}
		for key: Variant in value:
			copy[str(key)] = _with_integers(value[key])
		return copy
	return int(value) if value is float and value == float(int(value)) else value
