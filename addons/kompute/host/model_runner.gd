@tool
@abstract
extends "learner.gd"
## Keeps a node's [KomputeModel] and its open model in step: loading, saving and storing.

const Files := preload("../files/files.gd")
const Model := preload("../nodes/model.gd")
const OpenModel := preload("open_model.gd")
const Reader := preload("model_reader.gd")
const Unloaded := preload("../files/unloaded.gd")


## The loading of one file.
class Load:
	var path: String
	var settings: Dictionary
	## A KomputeModel and its OpenModel, once a worker has them.
	var found := []
	## It is null until the node has taken the model, or has reported why not.
	var outcome: Result

	func _init(file: String, properties: Dictionary) -> void:
		path = file
		settings = properties


# The family's extension of open_model.gd, and the properties that its methods take.
var _open_model: Script
var _setting_names: Array[String]
# The awaited loads that have no outcome yet, oldest first.
var _loads: Array[Load] = []
# A prediction on any thread may open the model, so the mutex guards what follows it.
var _mutex := Mutex.new()
var _opened: OpenModel
var _skips_python := false


func prepare(call: Call) -> void:
	_start(
		call, _model_for(call.settings).prepare.bind(_copy_of(call.settings, _setting_names)), false
	)


func save_model(path: String) -> Error:
	_end_loads(_loads_before_saving(path))
	var content := _model_for(_node).content(_node.device)
	return code_of(content if content.failed else Files.write(path, content.value))


func load_model(path: String) -> Error:
	# An earlier load must not end later, and replace this one.
	_end_loads(_loads.size())
	return code_of(_load_now(Load.new(path, _copy_of(_node, _setting_names))))


func load_model_async(call: Call, path: String) -> void:
	var begun := Load.new(path, _copy_of(call.settings, _setting_names))
	_loads.append(begun)
	var work := _load.bind(path, _open_model, _new_placement(), begun.settings, true, begun.found)
	_start(call, work, false)
	call.on_ended = _on_loaded.bind(begun)


## The model has been replaced, loaded or cleared.
func on_model_changed(_call: Call = null) -> void:
	_forget()


## Whether it can go on as it is, now that some node has trained the model.
func is_in_step() -> bool:
	return _is_training or (_opened != null and _opened.is_in_step())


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


func _on_progressed() -> void:
	if _reported == 0 and training.report.iteration > 0:
		_announce_learning()
	# Whoever heard of that may have replaced the model.
	if _is_training:
		super()


func _on_stopped() -> void:
	if _opened and _opened.take_news():
		_announce_learning()


func _announce_learning() -> void:
	if _node.model:
		_node.model._on_learned()
	elif not _opened.weights.is_empty():
		_node._adopt(_opened.weights)


# How many of the loads a save waits for: up to the last of that file, or all if there would be no
# trained weights to save without them.
func _loads_before_saving(path: String) -> int:
	if not (_node.model and _node.model._has_weights()):
		return _loads.size()
	var keys := _loads.map(func(begun: Load) -> String: return Unloaded.key_of(begun.path))
	return keys.rfind(Unloaded.key_of(path)) + 1


# Their workers may not even have begun, so the files are loaded here instead.
func _end_loads(count: int) -> void:
	for begun: Load in _loads.slice(0, count):
		_loads.erase(begun)
		code_of(_load_now(begun))


func _load_now(begun: Load) -> Result:
	var found := []
	var loaded := _load(begun.path, _open_model, _new_placement(), begun.settings, false, found)
	return _conclude(begun, loaded, found)


func _on_loaded(call: Call, begun: Load) -> void:
	_loads.erase(begun)
	var is_news := begun.outcome == null
	call.result = _conclude(begun, call.result, begun.found) if is_news else begun.outcome
	if is_news:
		_on_call_ended(call)


func _conclude(begun: Load, loaded: Result, found: Array) -> Result:
	begun.outcome = Files.note_load(begun.path, loaded if loaded.failed else Result.of(true), _node)
	if not loaded.failed:
		cancel()
		# A player who lacks the file starts from an untrained model, which this play will not make.
		var is_optional := not begun.path.begins_with("res://")
		var design := _untrained_design(found[0]) if is_optional and _service.executors.notebook else {}
		if design:
			found[1].placement.note_design(design)
		_take(found)
	return begun.outcome


# Overridden to give what the node would have been made from, had it not loaded this model.
func _untrained_design(_loaded: Model) -> Dictionary:
	return {}


func _take(found: Array) -> void:
	var earlier: Array = [_node.model._held()] if _node.model else []
	_node.model = found[0]
	_mutex.lock()
	_opened = found[1]
	_mutex.unlock()
	found.clear()
	_service.dispose(earlier)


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
