@tool
extends "learner.gd"
## What the nodes that run a [KomputeModel] have in common: opening, loading and saving it.

const Model := preload("model.gd")
const _NO_MODEL := "It has no model. Set its model to a KomputeModel."

## The layers and weights. Replacing or changing it cancels training.
@export var model: Model:
	set(value):
		if model:
			model.changed.disconnect(_on_model_changed)
		model = value
		if model:
			model.changed.connect(_on_model_changed)
		if not _is_storing:
			_forget_model()

# Counts the times that the model was sent to the back end, where the latest one wins.
var _revision := 0
var _trained_revision := 0
var _is_sent := false
var _is_open := false
var _opened_on := ""
# Whether the back end has learned something that the model lacks.
var _has_news := false
var _is_storing := false
# A service/shortcut.gd to the node's hottest operation, while Python holds the model.
var _shortcut: RefCounted
var _monitors: RefCounted


func _get_configuration_warnings() -> PackedStringArray:
	var warnings := super()
	if _problem():
		warnings.append(_problem())
	return warnings


## Starts Python and hands it the model, off the main thread, so that the first blocking call does
## not wait for that. Await the result, which is whether the model can be used.
func prepare_async() -> Signal:
	var refusal: Variant = _open_later()
	return _link.request_async(_family() + ".prepare", [refusal], false)


## Writes a [code].kpmodel[/code] file with the latest weights, even during training. A failure
## leaves an earlier file as it was. This blocks.
func save_model(path: String) -> Error:
	var content: Variant = model.content if model else null
	if _has_news or not content:
		content = _request(_family() + ".content", [], null) if _open_now() else null
	if content == null:
		return FAILED
	var problem: RefCounted = load(_FILES).write(path, content)
	if problem:
		_fail(problem.message)
	return problem.code if problem else OK


## Sets [member model] to a new one from a [code].kpmodel[/code] or ONNX file, and cancels training.
## A failure changes nothing. This blocks, and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	var found: RefCounted = _read_model(path, _python())
	if found is not Model:
		_fail(found.message)
		return found.code
	var problem := _problem(found)
	if not problem:
		_revision += 1
		var arguments := [_revision, _source(found), device]
		var reply: RefCounted = _link.replace(_family() + ".open", arguments)
		problem = reply.value if reply.has_failed() else ""
	if problem:
		_fail("Could not load %s. %s" % [path, problem])
		return FAILED
	model = found
	_is_sent = true
	_is_open = true
	_opened_on = device
	return OK


## Like [method load_model], off the main thread. Await the result, which is whether it succeeded.
func load_model_async(path: String) -> Signal:
	var answer: RefCounted = load(_ADDON + "nodes/shader_answer.gd").new()
	var read: Signal = _linked().request_async("", [_read_model.bind(path, _python())], null)
	# Static, so that an await ends even if the node is freed.
	read.connect(_on_model_read.bind(weakref(self), answer))
	return answer.given


# Overridden to name the bridge's module.
func _family() -> String:
	return ""


func _problem(of: Model = model) -> String:
	return of._problem() if of else _NO_MODEL


# Overridden to say more than the model does.
func _source(of: Model = model) -> Dictionary:
	return of._source()


# Overridden to count something else than epochs for the debugger.
func _steps() -> int:
	return _report.get("iteration", 0)


func _properties(names: Array) -> Dictionary:
	var values := {}
	for property: String in names:
		values[property] = get(property)
	return values


func _python() -> RefCounted:
	return _linked()._service.backends.python


# Whether the back end has the model where it should be. What it is learning is not moved.
func _is_current() -> bool:
	return _is_sent and (device == _opened_on or _has_news or is_training())


# Whether the back end holds the model. If it cannot, the failure has been reported.
func _open_now() -> bool:
	if _is_open and _is_current():
		return true
	if _problem():
		_fail(_problem())
		return false
	_is_open = _request(_family() + ".open", _opening(), false)
	_is_sent = _is_open
	return _is_open


# Queues the model ahead of the next job. Returns null, or an argument that makes that job fail.
func _open_later() -> Variant:
	_linked()
	if _is_current():
		return null
	if _problem():
		return str.bind(_problem())
	# It is quiet, because the job that follows reports the same failure.
	var answer: Signal = _link.request_async(_family() + ".open", _opening(), false, true)
	answer.connect(_on_opened.bind(_revision))
	return null


func _opening() -> Array:
	if not _is_current():
		_revision += 1
		_opened_on = device
		_close()
		_is_sent = true
	return [_revision, _source(), _opened_on]


func _close() -> void:
	_is_sent = false
	_is_open = false
	_shortcut = null


func _on_opened(ok: bool, revision: int) -> void:
	if revision == _revision and _is_sent and not _is_open:
		_is_open = ok
		_is_sent = ok


func _on_model_changed() -> void:
	# Of two nodes that train one model, the last to end wins.
	if not (_is_storing or (model._is_learning and is_training())):
		_forget_model()


func _forget_model() -> void:
	cancel()
	_close()
	_has_news = false
	_report = {}
	update_configuration_warnings()


func _store(content: PackedByteArray) -> void:
	_has_news = false
	_is_storing = true
	if not model:
		model = Model.new()
	model._learn(content)
	_is_storing = false


func _fetch_news() -> void:
	var content: Variant = _request(_family() + ".content", [], null) if _has_news else null
	if content:
		_store(content)


func _begin_training(operation: String, settings: Dictionary, data: Array) -> void:
	_trained_revision = _revision
	if not _monitors and OS.is_debug_build():
		_monitors = load(_ADDON + "nodes/monitors.gd").new(self)
	super(operation, settings, data)


func _on_progressed(report: Dictionary) -> void:
	_has_news = true
	if "content" in report:
		_store(report.content)
		report.erase("content")
	super(report)


func _on_ended(ok: bool, error: String) -> void:
	# A run that is cut short sends no weights, but what it learned counts.
	if _has_news and not is_training():
		_fetch_news()
	elif not (ok or is_training()) and _revision == _trained_revision:
		# It may have learned something that was never reported, so the model is sent again.
		_close()
	super(ok, error)


# The reader is loaded here, so that the worker compiles it.
static func _read_model(path: String, python: RefCounted) -> RefCounted:
	return load(_ADDON + "files/model_reader.gd").read(path, python)


static func _on_model_read(found: RefCounted, weak_node: WeakRef, answer: RefCounted) -> void:
	var node: Node = weak_node.get_ref()
	var problem := ""
	if node:
		problem = node._problem(found) if found is Model else found.message
	if problem:
		node._fail(problem)
	if problem or not node:
		answer.given.emit(false)
		return
	node._fetch_news()
	var models := [node.model, found]
	node.model = found
	node.prepare_async().connect(_on_model_tried.bind(weak_node, answer, models))


static func _on_model_tried(
	ok: bool, weak_node: WeakRef, answer: RefCounted, models: Array
) -> void:
	var node: Node = weak_node.get_ref()
	if node and not ok and node.model == models[1]:
		node.model = models[0]
	elif node and models[0]:
		# Freeing large weights takes milliseconds, so the worker is left with the last reference.
		var discarded := [models[0].content.duplicate()]
		models.clear()
		node._link.request_async("", [func() -> void: discarded.clear()], null)
	answer.given.emit(ok)
