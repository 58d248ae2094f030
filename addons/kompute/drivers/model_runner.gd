@tool
extends "learner.gd"
## Keeps a node's [KomputeModel] and its back end in step: opening, loading, saving and storing.

const Answer := preload("answer.gd")
const Model := preload("../nodes/model.gd")
const Reader := preload("../files/model_reader.gd")
# Named here only so that it is compiled with this, off the main thread.
const Summary := preload("../files/model_summary.gd")

# The node's *_recipe.gd.
var _recipe: Script
# True while the node's model is given what was learned, which is no reason to open it again.
var _is_storing := false
# Whether the back end has learned something that the model lacks.
var _has_news := false
var _trained_revision := 0

# A prediction on any thread may open the model, so the mutex guards what follows it.
var _mutex := Mutex.new()
# Counts the times that the model was sent to the back end, where the latest one wins.
var _revision := 0
var _is_sent := false
var _is_open := false
var _opened_on := ""


func _init(node: Node) -> void:
	super(node)
	_recipe = node._recipe()


func prepare() -> Signal:
	var refusal: Variant = open_later()
	return link.request_async(_operation("prepare"), [refusal], false)


func save_model(path: String) -> Error:
	var content: Variant = _node.model.content if _node.model else null
	if _has_news or not content:
		content = request(_operation("content"), [], null) if _open_now() else null
	if content == null:
		return FAILED
	var problem := Files.write(path, content)
	if problem:
		fail(problem.message)
	return problem.code if problem else OK


func load_model(path: String) -> Error:
	var found: RefCounted = Reader.read(path, link.python())
	if found is not Model:
		fail(found.message)
		return found.code
	var problem: String = _recipe.problem(_node, found)
	if not problem:
		_revision += 1
		var reply := link.replace(
			_operation("open"), [_revision, _recipe.source(_node, found), _node.device]
		)
		problem = reply.value if reply.has_failed() else ""
	if problem:
		fail("Could not load %s. %s" % [path, problem])
		return FAILED
	_node.model = found
	_is_sent = true
	_is_open = true
	_opened_on = _node.device
	return OK


func load_model_async(path: String) -> Signal:
	var answer := Answer.new()
	var read := link.request_async("", [Reader.read.bind(path, link.python())], null)
	# Static, so that an await ends even if the node is freed.
	read.connect(_on_model_read.bind(weakref(self), answer))
	return answer.given


func begin_training(operation: String, settings: Dictionary, data: Array) -> void:
	_trained_revision = _revision
	super(operation, settings, data)


func on_model_changed() -> void:
	# Of two nodes that train one model, the last to end wins.
	if not (_is_storing or (_node.model and _node.model._is_learning and link.is_busy())):
		_forget()


## A setting that the model was opened with has changed. What it has learned is kept.
func reopen() -> void:
	_fetch_news()
	_forget()


## Queues the model ahead of the next job. Returns null, or an argument that makes that job fail.
func open_later() -> Variant:
	_mutex.lock()
	var opening: Variant = [] if _is_current() else _opening()
	_mutex.unlock()
	if opening is String:
		return str.bind(opening)
	if opening:
		# It is quiet, because the job that follows reports the same failure.
		var answer := link.request_async(_operation("open"), opening, false, true)
		answer.connect(_on_opened.bind(opening[0]))
	return null


# The node's model is no longer what the back end holds.
func _forget() -> void:
	link.cancel()
	_close()
	_has_news = false
	report = {}


func _on_progressed(latest: Dictionary) -> void:
	_has_news = true
	if "content" in latest:
		_store(latest.content)
		latest.erase("content")
	super(latest)


func _on_ended(ok: bool, error: String) -> void:
	# A run that is cut short sends no weights, but what it learned counts.
	if _has_news and not link.is_busy():
		_fetch_news()
	elif not (ok or link.is_busy()) and _revision == _trained_revision:
		# It may have learned something that was never reported, so the model is sent again.
		_close()
	super(ok, error)


func _operation(verb: String) -> String:
	return "%s.%s" % [_node._family(), verb]


# Whether the back end has the model where it should be. What it is learning is not moved.
func _is_current() -> bool:
	return _is_sent and (_node.device == _opened_on or _has_news or link.is_busy())


# Whether the back end holds the model. If it cannot, the failure has been reported.
func _open_now() -> bool:
	_mutex.lock()
	var opening: Variant = [] if _is_open and _is_current() else _opening()
	if opening is String:
		fail(opening)
	elif opening:
		_is_open = request(_operation("open"), opening, false)
		_is_sent = _is_open
	var is_open := _is_open and opening is not String
	_mutex.unlock()
	return is_open


# The arguments that open the model, or a String that says why there are none.
func _opening() -> Variant:
	var model: Model = _node.model
	if model:
		model._mutex.lock()
	var problem: String = _recipe.problem(_node, model)
	var source: Dictionary = {} if problem else _recipe.source(_node, model)
	if model:
		model._mutex.unlock()
	if problem:
		return problem
	if not _is_current():
		_revision += 1
		_opened_on = _node.device
		_close()
		_is_sent = true
	return [_revision, source, _opened_on]


func _close() -> void:
	_mutex.lock()
	_is_sent = false
	_is_open = false
	_mutex.unlock()


func _fetch_news() -> void:
	var content: Variant = request(_operation("content"), [], null) if _has_news else null
	if content:
		_store(content)


func _store(content: PackedByteArray) -> void:
	_has_news = false
	_is_storing = true
	if not _node.model:
		_node.model = Model.new()
	_node.model._learn(content)
	_is_storing = false


func _on_opened(ok: bool, revision: int) -> void:
	_mutex.lock()
	if revision == _revision and _is_sent and not _is_open:
		_is_open = ok
		_is_sent = ok
	_mutex.unlock()


static func _on_model_read(found: RefCounted, weak_driver: WeakRef, answer: Answer) -> void:
	var driver: RefCounted = weak_driver.get_ref()
	var node: Node = driver._node if driver else null
	var problem := ""
	if node:
		problem = driver._recipe.problem(node, found) if found is Model else found.message
	if problem:
		driver.fail(problem)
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
		node._driver.link.request_async("", [func() -> void: discarded.clear()], null)
	answer.given.emit(ok)
