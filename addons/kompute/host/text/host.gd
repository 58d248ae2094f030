@tool
extends "../host.gd"
## The work behind [KomputeText]: it starts the calls, and passes the generated text on.

const Checks := preload("../checks.gd")
const Embedding := preload("embedding.gd")
const Generation := preload("generation.gd")
const Interpreter := preload("../../executors/python/interpreter.gd")
const LanguageModel := preload("language_model.gd")
const Pace := preload("../../executors/pace.gd")
const Reader := preload("../model_reader.gd")
const Tokenizer := preload("../../nodes/tokenizer.gd")

var _embedding_pace := Pace.new()
var _opened: LanguageModel
# The latest, which may be over.
var _generation: Generation


func _init(node: Node) -> void:
	super(node)
	# One call at a time keeps to one budget, and leaves a text the device's cache to itself.
	_lane = Service.Workers.Lane.new(1)


func close() -> void:
	_embedding_pace.is_cancelled = true
	forget()
	super()


func cancel(_call: Call = null) -> void:
	if is_generating():
		_generation.pace.is_cancelled = true


## The model or the tokenizer has changed.
func forget(_call: Call = null) -> void:
	cancel()
	var discarded := [_opened]
	_opened = null
	if discarded[0]:
		_service.dispose(discarded)


func prepare(call: Call) -> void:
	var settings := {"device": call.settings.device, "pace": _paced(call)}
	_start(call, _model_for(call.settings).prepare.bind(settings), false)


func embed(call: Call, texts: PackedStringArray) -> void:
	var embedding := Embedding.new(_model_for(call.settings), call.settings.device, _paced(call))
	_start(call, embedding.run.bind(texts), PackedFloat32Array())


func generate(call: Call, prompt: String) -> void:
	cancel()
	last_error = ""
	_generation = Generation.new(_model_for(call.settings), call.settings)
	_generation.on_text = _on_text
	_unfinished[call] = null
	_start(call, _generation.run.bind(prompt), false)
	call.on_ended = _on_generated.bind(_generation)


func load_model(call: Call, path: String) -> void:
	var found := []
	_start(call, _read_model.bind(path, _service.executors.interpreter, found), false)
	call.on_ended = _on_loaded.bind(&"model", found)


func load_tokenizer(call: Call, path: String) -> void:
	var found := []
	_start(call, _read_tokenizer.bind(path, found), false)
	call.on_ended = _on_loaded.bind(&"tokenizer", found)


func is_generating() -> bool:
	return _generation != null and not (_generation.is_over or _generation.pace.is_cancelled)


func generated_text() -> String:
	return "".join(_generation.taken) if _generation else ""


func stop_reason() -> String:
	var is_done := _generation and _generation.is_over and not _generation.pace.is_cancelled
	return _generation.stop_reason if is_done else ""


func set_budget(budget_ms: float) -> void:
	if not Checks.amount("gpu_budget_ms", budget_ms):
		_embedding_pace.budget_ms = budget_ms
		if _generation:
			_generation.pace.budget_ms = budget_ms


func _paced(call: Call) -> Pace:
	var budget_ms: float = call.settings.gpu_budget_ms
	# A budget that will be refused must not reach the work that is under way.
	var pace := Pace.new() if Checks.amount("gpu_budget_ms", budget_ms) else _embedding_pace
	pace.budget_ms = budget_ms
	return pace


func _model_for(settings: Variant) -> LanguageModel:
	if not _opened:
		_opened = LanguageModel.new(Placement.new(_service.executors), settings)
	return _opened


func _on_text() -> void:
	var piece := _generation.take() if is_generating() else ""
	if piece:
		_node.text_generated.emit(piece)


func _on_generated(call: Call, ended: Generation) -> void:
	# A handler may free the node, cancel, or begin another text.
	var node: WeakRef = weakref(_node)
	if ended == _generation:
		_on_text()
	ended.is_over = true
	if ended.pace.is_cancelled:
		call.result = Result.of(false)
	if call.result.failed and node.get_ref():
		_report(call.result.error)
	if not node.get_ref():
		return
	var ok: bool = not call.result.failed and call.result.value
	if ok:
		_logged.clear()
	_finish(call, ok)


func _on_loaded(call: Call, property: StringName, found: Array) -> void:
	_on_call_ended(call)
	if found:
		call.result = Result.of(true)
		_node.set(property, found.pop_back())


# These two put the resource in `found`. They give false, which is the answer if the node is gone.
static func _read_model(path: String, python: Interpreter, found: Array) -> Result:
	var model := Reader.read(path, python)
	if not model.failed:
		found.append(model.value)
	return model if model.failed else Result.of(false)


static func _read_tokenizer(path: String, found: Array) -> Result:
	var source := Tokenizer._read(path)
	if not source.failed:
		found.append(Tokenizer.new())
		found[0]._replace(source.value)
	return source if source.failed else Result.of(false)
