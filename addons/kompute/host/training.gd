@tool
@abstract
extends RefCounted
## One training. [method run] has a thread to itself, and the main thread follows and steers it.

## The signals come on the main thread. This one says that there is a new report.
signal progressed
## Something was refused, but training goes on.
signal complained(error: String)
## [param error] is empty if it succeeded or was cancelled.
signal ended(ok: bool, error: String)
## Follows [signal ended], for those who await a node that is gone.
signal answered(ok: bool)

const Batch := preload("../executors/batch.gd")
const Checks := preload("checks.gd")
const Pace := preload("../executors/pace.gd")
const Placement := preload("../executors/placement.gd")
const Readout := preload("../executors/readout.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const Session := preload("../executors/session.gd")
const NO_PROGRESS := (
	"The device took a step of training, and nothing came of it: its driver dropped the work. "
	+ "Update the driver, or try another rendering driver."
)


class Report:
	var iteration := 0
	var loss := NAN
	var device := ""
	var device_reason := ""


## As the main thread last saw it.
var report := Report.new()
var pace := Pace.new()

## A copy of the node's properties.
var _settings: Dictionary
var _placement: Placement
var _gpu_failure := ""
# A training that has nothing to learn from may wait for this, which cancelling posts.
var _woken := Semaphore.new()
# The mutex guards what follows it, and all that is published.
var _mutex := Mutex.new()
var _latest := Report.new()
var _has_news := false
var _complaints := PackedStringArray()
var _result: Result


func _init(placement: Placement, settings: Dictionary) -> void:
	_placement = placement
	_settings = settings


## Goes on from what has been published so far.
@abstract func _train() -> Result


func run() -> Result:
	var result := Result.of() if pace.is_cancelled else _train()
	# A GPU that was reset gets a second chance, and then "auto" takes the CPU.
	var chances := 1
	while result.code in [Session.DEVICE_LOST, Session.DEVICE_FAILED] and _can_move():
		_gpu_failure = "" if result.code == Session.DEVICE_LOST and chances > 0 else result.error
		chances -= 1
		result = _train()
	_clean_up(result)
	_mutex.lock()
	_result = _result if _result else result
	_mutex.unlock()
	return Result.of()


## Nothing more is published once this returns. With an [param error], it counts as failed.
func cancel(error := "") -> void:
	_mutex.lock()
	if not pace.is_cancelled:
		_result = Result.failure(error)
	pace.is_cancelled = true
	_mutex.unlock()
	_woken.post()


func set_budget(budget_ms: float) -> void:
	var problem := Checks.amount("gpu_budget_ms", budget_ms)
	if problem:
		cancel(problem)
	else:
		pace.budget_ms = budget_ms


## Emits what has happened, and returns whether that was the end. Call it on the main thread.
func deliver() -> bool:
	_mutex.lock()
	var has_news := _has_news and not pace.is_cancelled
	var complaints := _complaints
	var has_ended := _result != null
	if has_news:
		report = Report.new()
		for field: String in ["iteration", "loss", "device", "device_reason"]:
			report.set(field, _latest.get(field))
	_has_news = false
	_complaints = []
	_mutex.unlock()
	for error in complaints:
		complained.emit(error)
	if has_news:
		progressed.emit()
	if has_ended:
		ended.emit(not _result.failed, _result.error)
		answered.emit(not _result.failed)
		# The worker may drop the last reference, and must not then touch a node's connections.
		for own: Signal in [progressed, complained, ended, answered]:
			for connection in own.get_connections():
				own.disconnect(connection.callable)
	return has_ended


# Overridden to let go of large data, and to undo a failure. It runs on the training's thread.
func _clean_up(_outcome: Result) -> void:
	pass


# Gives a Session.
func _open(request: Request) -> Result:
	request.device = _settings.device
	request.precision = _settings.get("precision", request.precision)
	request.budget_ms = pace.budget_ms
	request.gpu_failure = _gpu_failure
	return _placement.session(request)


func _announce(session: Session) -> void:
	_mutex.lock()
	_latest.device = session.device
	_latest.device_reason = session.device_reason
	_has_news = true
	_mutex.unlock()


# Calls `change` unless training has been cancelled, at one moment with the new report.
func _publish(change: Callable, iteration: int, loss: float) -> void:
	_mutex.lock()
	if not pace.is_cancelled:
		change.call()
		_latest.iteration = iteration
		_latest.loss = loss
		_has_news = true
	_mutex.unlock()


func _complain(error: String) -> void:
	_mutex.lock()
	_complaints.append(error)
	_mutex.unlock()


func _can_move() -> bool:
	return _settings.device == "auto" and not (_gpu_failure or pace.is_cancelled)
