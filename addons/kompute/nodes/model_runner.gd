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
		_forget_model()

# Counts the times that the model was sent to the back end, where the latest one wins.
var _revision := 0
var _is_sent := false
var _is_open := false
var _opened_on := ""
# Whether the back end has learned something that the model lacks.
var _has_news := false
var _is_storing := false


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


## Sets [member model] to a new one from a file, and cancels training. A failure changes nothing.
## This blocks, and starts Python if it is not running yet.
func load_model(path: String) -> Error:
	var content: Variant = load(_FILES).read_model(path)
	if content is not PackedByteArray:
		_fail(content.message)
		return content.code
	_revision += 1
	var arguments := [_revision, {"content": content}, device]
	var reply: RefCounted = _linked().replace(_family() + ".open", arguments)
	if reply.has_failed():
		_fail("Could not load %s. %s" % [path, reply.value])
		return FAILED
	var loaded := Model.new()
	loaded.content = content
	model = loaded
	_is_sent = true
	_is_open = true
	_opened_on = device
	return OK


# Overridden to name the bridge's module.
func _family() -> String:
	return ""


func _problem() -> String:
	return model._problem() if model else _NO_MODEL


# Overridden to say more than the model does.
func _source() -> Dictionary:
	return model._source()


# Whether the back end holds the model. If it cannot, the failure has been reported.
func _open_now() -> bool:
	if _is_open and (device == _opened_on or _has_news or is_training()):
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
	if _is_sent and (device == _opened_on or _has_news or is_training()):
		return null
	if _problem():
		return str.bind(_problem())
	# It is quiet, because the job that follows reports the same failure.
	var answer: Signal = _link.request_async(_family() + ".open", _opening(), false, true)
	answer.connect(_on_opened.bind(_revision))
	return null


func _opening() -> Array:
	if not _is_sent or (device != _opened_on and not (_has_news or is_training())):
		_revision += 1
		_opened_on = device
		_is_sent = true
		_is_open = false
	return [_revision, _source(), _opened_on]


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
	_is_sent = false
	_is_open = false
	_has_news = false
	_report = {}
	update_configuration_warnings()


func _store(content: PackedByteArray) -> void:
	_has_news = false
	_is_storing = true
	model._learn(content)
	_is_storing = false


func _on_progressed(report: Dictionary) -> void:
	_has_news = true
	if "content" in report:
		_store(report.content)
		report.erase("content")
	super(report)


func _on_ended(ok: bool, error: String) -> void:
	# A run that is cut short sends no weights, but what it learned counts.
	if _has_news and not is_training():
		var content: Variant = _request(_family() + ".content", [], null)
		if content:
			_store(content)
	elif not (ok or is_training()):
		# It may have learned something that was never reported, so the model is sent again.
		_is_sent = false
		_is_open = false
	super(ok, error)
