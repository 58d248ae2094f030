@tool
@abstract
extends "learner.gd"
## Keeps a node's [KomputeModel] and its open model in step: loading, saving and storing.

const Files := preload("../files/files.gd")
const Model := preload("../nodes/model.gd")
const OpenModel := preload("open_model.gd")
const Reader := preload("model_reader.gd")

# The family's extension of open_model.gd, and the properties that its methods take.
var _open_model: Script
var _setting_names: Array[String]
# True while the node's model is given what was learned, which is no reason to open it again.
var _is_storing := false
# A prediction on any thread may open the model, so the mutex guards what follows it.
var _mutex := Mutex.new()
var _opened: OpenModel
var _skips_python := false


func prepare(call: Call) -> void:
	_start(
		call, _model_for(call.settings).prepare.bind(_copy_of(call.settings, _setting_names)), false
	)


func save_model(path: String) -> Error:
	var content := _model_for(_node).content(_node.device)
	return code_of(content if content.failed else Files.write(path, content.value))


func load_model(path: String) -> Error:
	var found := []
	var settings := _copy_of(_node, _setting_names)
	var loaded := _load(path, _open_model, _new_placement(), settings, false, found)
	if not loaded.failed:
		_take(found)
	return code_of(loaded)


func load_model_async(call: Call, path: String) -> void:
	var found := []
	var settings := _copy_of(call.settings, _setting_names)
	_start(call, _load.bind(path, _open_model, _new_placement(), settings, true, found), false)
	call.on_ended = _on_loaded.bind(found)


func on_model_changed(_call: Call = null) -> void:
	# Of two nodes that train one model, the last to end wins.
	if not (_is_storing or (_node.model and _node.model._is_learning and _is_training)):
		_forget()


## A setting that the model was opened with has changed. What it has learned is kept.
func reopen(_call: Call = null) -> void:
	cancel()
	_forget()


# The node's model is no longer the open one.
func _forget() -> void:
	_mutex.lock()
	var discarded := [_opened]
	_skips_python = _new_placement().skips_python
	_opened = null
	_mutex.unlock()
	cancel()
	discarded.append(training)
	training = null
	if discarded[0]:
		_service.dispose(discarded)


func _model_for(settings: Variant) -> OpenModel:
	_mutex.lock()
	if not _opened:
		_opened = _open_model.new(_new_placement(), settings, settings.model)
	var opened := _opened
	_mutex.unlock()
	return opened


func _new_placement() -> Placement:
	var placement := Placement.new(_service.executors)
	_mutex.lock()
	placement.skips_python = _skips_python or (_opened and _opened.placement.skips_python)
	_mutex.unlock()
	return placement


func _on_stopped() -> void:
	var file := _opened.take_news() if _opened else null
	if file:
		_is_storing = true
		if not _node.model:
			_node.model = Model.new()
		_node.model._learn(file.to_content())
		_is_storing = false


func _take(found: Array) -> void:
	var earlier: Array = [_node.model.content] if _node.model else []
	_node.model = found[0]
	_mutex.lock()
	_opened = found[1]
	_mutex.unlock()
	found.clear()
	_service.dispose(earlier)


func _on_loaded(call: Call, found: Array) -> void:
	if not call.result.failed:
		cancel()
		_take(found)
		call.result.value = true
	_on_call_ended(call)


# Puts a KomputeModel and its OpenModel in `found`. It gives false, which is the answer if the node
# is gone by then.
static func _load(
	path: String,
	kind: Script,
	placement: Placement,
	settings: Dictionary,
	prepares: bool,
	found: Array
) -> Result:
	var model := Reader.read(path, placement.executors.interpreter)
	if model.failed:
		return model
	var opened: OpenModel = kind.new(placement, settings, model.value)
	var checked := opened.prepare(settings) if prepares else opened.check(settings)
	if checked.failed:
		return Result.failure("Could not load %s. %s" % [path, checked.error])
	found.append_array([model.value, opened])
	return Result.of(false)
