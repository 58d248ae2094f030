@tool
extends RefCounted
## Where one model's work runs, and its predictors there. Any thread may use it.

const Executor := preload("executor.gd")
const Executors := preload("executors.gd")
const Request := preload("request.gd")
const Result := preload("../values/result.gd")
## Below this many multiply-adds, plain GDScript answers sooner than a GPU can.
const SMALL_WORK := 20_000

var executors: Executors
## Whether "auto" does without Python. Once it has had to, it does not try again for this node.
var skips_python := false

# The predictors of the latest architecture, by executor and by what they were opened for.
var _mutex := Mutex.new()
var _opened_for: Variant
var _predictors: Dictionary[Array, Result] = {}


func _init(shared: Executors) -> void:
	executors = shared


## Gives the Executor that a device stands for.
func choose(device: String, needs_gpu := false) -> Result:
	var chosen := executors.choose(device, needs_gpu, skips_python)
	if device == "auto" and not chosen.failed and chosen.value != executors.python:
		skips_python = true
	return chosen


## Fails if a request's model is damaged, or its device cannot be used.
func check(request: Request) -> Result:
	var chosen := choose(request.device)
	if chosen.failed:
		return chosen
	var is_python: bool = chosen.value == executors.python
	return _open(chosen.value, request) if is_python else _noted(request, _check_baked(request))


## Gives the bytes of an untrained model.
func first_model(design: Dictionary, device: String) -> Result:
	var chosen := choose(device)
	var made: Result = chosen if chosen.failed else chosen.value.first_model(design)
	if not made.failed:
		note_design(design)
	return made


## Has the next export bake an untrained model.
func note_design(design: Dictionary) -> void:
	if executors.notebook:
		executors.notebook.add_design(design)


## Gives a Session.
func session(request: Request) -> Result:
	var chosen := choose(request.device, true)
	return chosen if chosen.failed else _noted(request, chosen.value.open_session(request))


## Gives the Predictor that suits this many rows.
func predictor(request: Request, rows := 1, needs_gpu := false) -> Result:
	var chosen := choose(request.device, needs_gpu)
	if chosen.failed or chosen.value == executors.python:
		return chosen if chosen.failed else _open(chosen.value, request)
	var sound := _check_baked(request)
	if sound.failed or request.device == "renderer" or needs_gpu:
		return sound if sound.failed else _open(chosen.value, request)
	var plain := _open(executors.plain_gdscript(), request)
	if not executors.has_renderer or (not plain.failed and plain.value.work * rows < SMALL_WORK):
		return plain
	var on_gpu := _open(chosen.value, request)
	return plain if on_gpu.failed and not plain.failed else on_gpu


func _open(executor: Executor, request: Request) -> Result:
	var model: Variant = request.architecture if request.architecture else request.sizes
	var key := [executor, request.name, request.device, request.precision, request.file]
	_mutex.lock()
	if typeof(model) != typeof(_opened_for) or model != _opened_for:
		_opened_for = model
		_predictors = {}
	var opened: Result = _predictors.get(key)
	if not opened:
		opened = executor.open_predictor(request)
		opened = _noted(request, opened) if request.architecture else opened
	# A device can be mended, and a missing plan can be baked. Other failures are for good.
	if not opened.failed or (executor != executors.python and opened.code != ERR_FILE_NOT_FOUND):
		_predictors[key] = opened
	_mutex.unlock()
	return opened


# Has the next export bake the plan of a request that has succeeded.
func _noted(request: Request, outcome: Result) -> Result:
	if executors.notebook and not outcome.failed:
		executors.notebook.add_request(request)
	return outcome


# Without Python the model's numbers are checked here. With it, kpcore checks them as it opens it.
static func _check_baked(request: Request) -> Result:
	return Result.unless(request.architecture.problem() if request.architecture else "")
