@tool
extends RefCounted
## One text that is being written. A worker runs it, and the main thread takes the pieces.

const Checks := preload("../checks.gd")
const LanguageModel := preload("language_model.gd")
const Pace := preload("../../executors/pace.gd")
const Result := preload("../../values/result.gd")
const StopFilter := preload("stop_filter.gd")
const Task := preload("task.gd")
const Utf8Stream := preload("../../tokenizer/utf8_stream.gd")

var pace := Pace.new()
## Is called on the main thread when there is something to [method take].
var on_text: Callable
## As KomputeText.get_stop_reason() gives it, once the work has ended.
var stop_reason := ""
## These two are the main thread's.
var taken := PackedStringArray()
var is_over := false

var _model: LanguageModel
var _device: String
var _max_tokens: int
var _temperature: float
var _top_k: int
var _problem: String
var _filter: StopFilter
var _random := RandomNumberGenerator.new()
var _mutex := Mutex.new()
var _waiting := ""


## [param settings] has the node's properties.
func _init(model: LanguageModel, settings: Variant) -> void:
	_model = model
	_device = settings.device
	_max_tokens = settings.max_tokens
	_temperature = settings.temperature
	_top_k = settings.top_k
	_filter = StopFilter.new(settings.stop_strings)
	pace.budget_ms = settings.gpu_budget_ms
	if settings.seed != -1:
		# Godot's generator starts much alike for seeds that are close together.
		_random.seed = hash(settings.seed)
	var problems: Array[String] = [
		Checks.count("max_tokens", _max_tokens),
		Checks.amount("temperature", _temperature, true),
		Checks.count("top_k", _top_k, 0),
	]
	_problem = Checks.first(problems)


## Gives whether it came to its end.
func run(prompt: String) -> Result:
	var found := Result.failure(_problem) if _problem else Result.of(false)
	if not (found.failed or pace.is_cancelled):
		found = _model.task("generate", _device, pace)
		found = found if found.failed else _write(found.value, prompt)
	# The host keeps this for its text, which must not keep a replaced model too.
	_model = null
	return found


## The text that has come since the last call.
func take() -> String:
	_mutex.lock()
	var piece := _waiting
	_waiting = ""
	_mutex.unlock()
	taken.append(piece)
	return piece


func _write(task: Task, prompt: String) -> Result:
	var tokenizer := task.tokenizer
	var ids := tokenizer.template.before + tokenizer.encode(prompt)
	if ids.is_empty():
		return Result.failure("The prompt is empty. Give the model some text to continue.")
	if ids.size() > task.max_length:
		return task.too_long("The prompt", ids.size())
	var next := _feed(task, ids)
	var characters := Utf8Stream.new()
	var count := 0
	while not (next.failed or stop_reason):
		var id: int = next.value
		count += 1
		if tokenizer.is_special(id):
			stop_reason = "end_token"
			break
		# A model may have spare rows, for which there is no token.
		if tokenizer.has(id):
			_offer(_filter.add(characters.add(tokenizer.bytes_of(id, false))))
		if _filter.has_stopped:
			stop_reason = "stop_string"
		elif count == _max_tokens:
			stop_reason = "max_tokens"
		elif ids.size() + count > task.max_length:
			stop_reason = "max_length"
		else:
			next = task.next_token([id], false, _temperature, _top_k, _random.randf())
	if stop_reason:
		_offer(_filter.held)
	return next if next.failed else Result.of(true)


# Gives the token that follows a prompt.
func _feed(task: Task, ids: PackedInt32Array) -> Result:
	var next := Result.of()
	var random := _random.randf()
	for start in range(0, ids.size(), task.per_call):
		if not next.failed:
			var piece := ids.slice(start, start + task.per_call)
			next = task.next_token(piece, start == 0, _temperature, _top_k, random)
	return next


func _offer(piece: String) -> void:
	_mutex.lock()
	var is_news := piece and not _waiting
	_waiting += piece
	_mutex.unlock()
	if is_news:
		_announce.call_deferred()


func _announce() -> void:
	if on_text.is_valid():
		on_text.call()
