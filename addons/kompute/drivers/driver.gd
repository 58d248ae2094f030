@tool
extends RefCounted
## Keeps a node's [KomputeModel] and its back end in step: opening, loading, saving and storing.
##
## A node makes its driver on first use, so that a game's start-up compiles none of this.

const Answer := preload("../nodes/shader_answer.gd")
const Link := preload("../nodes/link.gd")
const Model := preload("../nodes/model.gd")
# Loaded on first use, which may be on the worker.
const FILES := "res://addons/kompute/files/files.gd"
const READER := "res://addons/kompute/files/model_reader.gd"
const MONITORS := "res://addons/kompute/drivers/monitors.gd"

## True while the node's model is given what was learned, which is no reason to open it again.
var is_storing := false

# It extends nodes/model_runner.gd, and outlives this.
var _node: Node
var _link: Link
var _monitors: RefCounted
# Counts the times that the model was sent to the back end, where the latest one wins.
var _revision := 0
var _trained_revision := 0
var _is_sent := false
var _is_open := false
var _opened_on := ""
# Whether the back end has learned something that the model lacks.
var _has_news := false


func _init(node: Node) -> void:
	_node = node
	_link = node._linked()


## What the debugger counts as steps.
func steps() -> int:
	return _node._report.get("iteration", 0)


func prepare() -> Signal:
	var refusal: Variant = _open_later()
	return _link.request_async(_operation("prepare"), [refusal], false)


func save_model(path: String) -> Error:
	var content: Variant = _node.model.content if _node.model else null
	if _has_news or not content:
		content = _node._request(_operation("content"), [], null) if _open_now() else null
	if content == null:
		return FAILED
	var problem: RefCounted = load(FILES).write(path, content)
	if problem:
		_node._fail(problem.message)
	return problem.code if problem else OK


func load_model(path: String) -> Error:
	var found := _read(path, _link._service.backends.python)
	if found is not Model:
		_node._fail(found.message)
		return found.code
	var problem: String = _node._problem(found)
	if not problem:
		_revision += 1
		var reply := _link.replace(
			_operation("open"), [_revision, _node._source(found), _node.device]
		)
		problem = reply.value if reply.has_failed() else ""
	if problem:
		_node._fail("Could not load %s. %s" % [path, problem])
		return FAILED
	_node.model = found
	_is_sent = true
	_is_open = true
	_opened_on = _node.device
	return OK


func load_model_async(path: String) -> Signal:
	var answer := Answer.new()
	var read := _link.request_async("", [_read.bind(path, _link._service.backends.python)], null)
	# Static, so that an await ends even if the node is freed.
	read.connect(_on_model_read.bind(weakref(self), answer))
	return answer.given


## The node's model is no longer what the back end holds.
func forget() -> void:
	_node.cancel()
	_close()
	_has_news = false
	_node._report = {}


func on_training_begun() -> void:
	_trained_revision = _revision
	if not _monitors and OS.is_debug_build():
		_monitors = load(MONITORS).new(_node)


func on_progressed(report: Dictionary) -> void:
	_has_news = true
	if "content" in report:
		_store(report.content)
		report.erase("content")


func on_ended(ok: bool) -> void:
	if _link.is_busy():
		return
	# A run that is cut short sends no weights, but what it learned counts.
	if _has_news:
		_fetch_news()
	elif not ok and _revision == _trained_revision:
		# It may have learned something that was never reported, so the model is sent again.
		_close()


func _operation(verb: String) -> String:
	return "%s.%s" % [_node._family(), verb]


# Whether the back end has the model where it should be. What it is learning is not moved.
func _is_current() -> bool:
	return _is_sent and (_node.device == _opened_on or _has_news or _link.is_busy())


# Whether the back end holds the model. If it cannot, the failure has been reported.
func _open_now() -> bool:
	if _is_open and _is_current():
		return true
	var problem: String = _node._problem()
	if problem:
		_node._fail(problem)
		return false
	_is_open = _node._request(_operation("open"), _opening(), false)
	_is_sent = _is_open
	return _is_open


# Queues the model ahead of the next job. Returns null, or an argument that makes that job fail.
func _open_later() -> Variant:
	if _is_current():
		return null
	var problem: String = _node._problem()
	if problem:
		return str.bind(problem)
	# It is quiet, because the job that follows reports the same failure.
	var answer := _link.request_async(_operation("open"), _opening(), false, true)
	answer.connect(_on_opened.bind(_revision))
	return null


func _opening() -> Array:
	if not _is_current():
		_revision += 1
		_opened_on = _node.device
		_close()
		_is_sent = true
	return [_revision, _node._source(), _opened_on]


func _close() -> void:
	_is_sent = false
	_is_open = false


func _fetch_news() -> void:
	var content: Variant = _node._request(_operation("content"), [], null) if _has_news else null
	if content:
		_store(content)


func _store(content: PackedByteArray) -> void:
	_has_news = false
	is_storing = true
	if not _node.model:
		_node.model = Model.new()
	_node.model._learn(content)
	is_storing = false


func _on_opened(ok: bool, revision: int) -> void:
	if revision == _revision and _is_sent and not _is_open:
		_is_open = ok
		_is_sent = ok


static func _read(path: String, python: RefCounted) -> RefCounted:
	return load(READER).read(path, python)


static func _on_model_read(found: RefCounted, weak_driver: WeakRef, answer: Answer) -> void:
	var driver: RefCounted = weak_driver.get_ref()
	var node: Node = driver._node if driver else null
	var problem := ""
	if node:
		problem = node._problem(found) if found is Model else found.message
	if problem:
		node._fail(problem)
	if problem or not node:
		answer.given.emit(false)
		return
	driver._fetch_news()
	var models := [node.model, found]
	node.model = found
	driver.prepare().connect(_on_model_tried.bind(weakref(node), answer, models))


static func _on_model_tried(ok: bool, weak_node: WeakRef, answer: Answer, models: Array) -> void:
	var node: Node = weak_node.get_ref()
	if node and not ok and node.model == models[1]:
		node.model = models[0]
	elif node and models[0]:
		# Freeing large weights takes milliseconds, so the worker is left with the last reference.
		var discarded := [models[0].content.duplicate()]
		models.clear()
		node._link.request_async("", [func() -> void: discarded.clear()], null)
	answer.given.emit(ok)
