@tool
extends RefCounted
## A network or a policy, as its file holds it. It never changes, so threads can share it.

const Baked := preload("baked.gd")
const Checks := preload("network_checks.gd")
const Dense := preload("dense.gd")
const Files := preload("../files/files.gd")
const Floats := preload("floats.gd")
const Json := preload("../files/json.gd")
const Library := preload("library.gd")
const Safetensors := preload("../files/safetensors.gd")
const Summary := preload("../files/model_summary.gd")
const NETWORK := "network"
const POLICY := "policy"
## The tensors of a checkpoint have this prefix.
const CHECKPOINT := "trainer."

var kind: String
var tensors: Dictionary
var input_names: Array
var labels: PackedStringArray
var is_imported: bool
## Of one row. It is empty if the file leaves a length open.
var input_shape: Array
## A policy's [code]{low, high, whole}[/code] for each number of its actions.
var action_bounds: Dictionary

var _graph: String
var _description: Dictionary
# Each of these is worked out when it is first needed, under the mutex.
var _mutex := Mutex.new()
var _content := PackedByteArray()
var _architecture := ""
var _dense: Dense
var _has_baked_graph := false
var _plans: Baked


## The model that a node's source describes, or a [String] that says why there is none.
static func from_source(given: Dictionary, library: Library, kinds := [NETWORK]) -> Variant:
	if "content" in given:
		return from_content(given.content, kinds)
	var request := {"kind": "start"}
	for key: String in ["input_shape", "layers", "observations", "actions", "hidden", "seed"]:
		if key in given:
			request[key] = JSON.stringify(Json.with_integers(given[key]), "", true, true)
	var what := "this %s's layers and seed" % kinds[0]
	var baked: Variant = library.find(request, what, func() -> Dictionary: return given)
	return baked if baked is String else from_content(baked.blob("model"), kinds)


## The model in a file's bytes, or a [String] that says why there is none.
static func from_content(content: PackedByteArray, kinds := [NETWORK]) -> Variant:
	var file: Variant = Files.unpack(Files.MODEL, content, "The file")
	if file is not Dictionary:
		return file.message
	var found := str(file.model.get("kind"))
	if found not in kinds:
		return "The model is a %s, not a %s. Give it to its own node." % [found.left(40), kinds[0]]
	var summary := Summary.new(content)
	var flaw := Checks.flaw(file, summary)
	if flaw:
		return Files.damaged("The file", flaw).message
	var model := new()
	model.kind = found
	model.input_names = summary.inputs.keys()
	model._content = content
	model._graph = file.metadata.graph
	model._description = Json.with_integers(file.model)
	model._description.erase("trainer")
	model.labels = summary.labels
	model.is_imported = "dialect" in file.graph
	model.input_shape = summary.inputs.values()[0].slice(1) if summary.row_size > 0 else []
	model.action_bounds = Checks.action_bounds(file.model) if found == POLICY else {}
	for name: String in file.tensors:
		if not name.begins_with(CHECKPOINT):
			model.tensors[name] = file.tensors[name]
	return model


func to_content() -> PackedByteArray:
	_mutex.lock()
	if _content.is_empty():
		var description := _description.merged({"labels": Array(labels)} if labels else {}, true)
		_content = Files.pack(Files.MODEL, [_graph, Json.stringify(description)], tensors)
	_mutex.unlock()
	return _content


## Tensors as one vector. [param layout] has the name and the size in bytes of each.
func flattened(layout: Array) -> PackedByteArray:
	var vector := PackedByteArray()
	for item: Array in layout:
		vector.append_array(tensors[item[0]].data)
	return vector


## A copy with those tensors taken from a vector.
func unflattened(layout: Array, vector: PackedByteArray) -> RefCounted:
	var replaced := {}
	var offset := 0
	for item: Array in layout:
		var data := vector.slice(offset, offset + item[1])
		replaced[item[0]] = tensors[item[0]].merged({"data": data}, true)
		offset += data.size()
	return changed(replaced, labels)


## What an agent does when its observation cannot be used.
func idle_action(width: int) -> PackedFloat32Array:
	return (
		_plans.facts.idle
		if _plans and kind == POLICY
		else Floats.zeros(4 * width).to_float32_array()
	)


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
	model.kind = kind
	model.input_names = input_names
	model.labels = new_labels
	model.is_imported = is_imported
	model.input_shape = input_shape
	model.action_bounds = action_bounds
	model._graph = graph if graph else _graph
	model._description = _description
	if not graph:
		model._architecture = architecture()
		model._plans = _plans
	return model


## A digest of all that its plans depend on. kpcore/bake/network.py finds the same.
func architecture() -> String:
	_mutex.lock()
	if _architecture.is_empty():
		var names := PackedStringArray(tensors.keys())
		names.sort()
		var text := _graph
		var fixed := {}
		var variables := Checks.variables(_description)
		for name in names:
			text += name + str(tensors[name].shape)
			if name not in variables:
				fixed[name] = tensors[name]
		_architecture = Safetensors.digest(text, fixed)
	_mutex.unlock()
	return _architecture


## An imported model's plans hold its graph as plain GDScript takes it, so pass them if they exist.
func dense(plans: Baked = null) -> Dense:
	_mutex.lock()
	if plans and plans.has_blob("dense") and not _has_baked_graph:
		var file: Dictionary = Files.unpack(Files.MODEL, plans.blob("dense"), "")
		var shape := Array(PackedInt64Array(plans.facts.input_shape))
		_dense = Dense.new(file.graph, file.tensors.merged(tensors), shape)
		_has_baked_graph = true
	if not _dense:
		_dense = Dense.new(JSON.parse_string(_graph), tensors, input_shape)
	var found := _dense
	_mutex.unlock()
	return found


## Its plans that predict or act, or a [String] that says why there are none.
func prediction_plans(library: Library) -> Variant:
	if not _plans:
		var request := {"kind": "act" if kind == POLICY else "predict", "model": architecture()}
		var found: Variant = _find(library, request, "predicting with this " + kind)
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
	return _find(library, request, what + (" and %s frozen" % [frozen] if frozen else ""))


## A policy's plans that learn with a brain's settings, or a [String] that says why there are none.
func learning_plans(library: Library, settings: Dictionary) -> Variant:
	var request := {"kind": "learn", "model": architecture()}
	var sizes := []
	for name: String in ["rollout", "batch_size", "examples"]:
		request[name] = str(settings[name])
		sizes.append("%s %d" % [name, settings[name]])
	return _find(library, request, "training this policy with " + ", ".join(sizes))


func _find(library: Library, request: Dictionary, what: String) -> Variant:
	var found: Variant = library.find(request, what, _source)
	if found is String or _has_tensors_of(found.blob("model")):
		return found
	var flaw := "its tensors are not those that its plans were baked for"
	return Files.damaged("The model", flaw).message


# The digest runs names and shapes together, so names can be made up to give another model's. The
# plans' offsets would then not fit the tensors.
func _has_tensors_of(content: PackedByteArray) -> bool:
	var file: Variant = Safetensors.decode(content, false)
	if file is String:
		return false
	for name: String in file.tensors:
		if tensors.get(name, {}).get("shape") != file.tensors[name].shape:
			return false
	return true


func _source() -> Dictionary:
	return {"content": to_content()}
