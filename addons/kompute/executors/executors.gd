@tool
extends RefCounted
## The three executors, and the schedulers that they share. Any thread may use it.

const Disk := preload("../files/disk.gd")
const ErrorLog := preload("renderer/error_log.gd")
const Executor := preload("executor.gd")
const Interpreter := preload("python/interpreter.gd")
const Launcher := preload("python/launcher.gd")
const PythonExecutor := preload("python/executor.gd")
const Result := preload("../values/result.gd")
const Scheduler := preload("scheduler.gd")
# Loaded where they are needed. A game that is exported with Python may need none of them.
const LIBRARY := "res://addons/kompute/executors/baked/library.gd"
const NOTEBOOK := "res://addons/kompute/executors/baked/notebook.gd"
const RENDERER := "res://addons/kompute/executors/renderer/executor.gd"
const SCRIPT := "res://addons/kompute/executors/script/executor.gd"

var interpreter := Interpreter.new()
var gpu := Scheduler.new(true)
var cpu := Scheduler.new(false)
var python := PythonExecutor.new(interpreter, gpu, cpu)
var has_renderer := RenderingServer.get_rendering_device() != null
## Whether the game is quitting.
var is_interrupted := false
## It is null unless the game was started from its project's folder, as the editor starts it.
var notebook: RefCounted = load(NOTEBOOK).new() if _takes_notes() else null

var _errors := ErrorLog.new()
# Going on without Python is worth one warning, and none if the game is quitting.
var _is_silent := false
var _is_software := false
# The mutex guards what follows it. Loading scripts under it keeps two threads from compiling.
var _mutex := Mutex.new()
var _library: RefCounted
var _renderer: Executor
var _script: Executor
var _has_made_renderer := false


# This runs on the thread that compiles the host, whereas _init() may hold up a frame.
static func _static_init() -> void:
	if _takes_notes():
		load(NOTEBOOK)


func _init() -> void:
	if has_renderer:
		OS.add_logger(_errors)
		_is_software = RenderingServer.get_video_adapter_type() == RenderingDevice.DEVICE_TYPE_CPU


## Call it only if [member has_renderer].
func renderer() -> Executor:
	_mutex.lock()
	if not _renderer:
		_renderer = load(RENDERER).new(_shared_library(), gpu, _errors, _is_software)
		_has_made_renderer = true
	_mutex.unlock()
	return _renderer


func plain_gdscript() -> Executor:
	_mutex.lock()
	if not _script:
		_script = load(SCRIPT).new(_shared_library())
	_mutex.unlock()
	return _script


## Gives the executor that a device stands for. "auto" may start Python to learn whether it can,
## unless it [param skips_python]. Work that [param needs_gpu] cannot run in plain GDScript.
func choose(device: String, needs_gpu: bool, skips_python: bool) -> Result:
	if device == "renderer":
		var refusal := 'device is "renderer", but %s Use "auto".' % Executor.NO_RENDERER
		return Result.of(renderer()) if has_renderer else Result.failure(refusal)
	var can_do_without := device == "auto" and (has_renderer or not needs_gpu)
	var started := Result.of() if can_do_without and skips_python else interpreter.start()
	if not (started.failed or (can_do_without and skips_python)):
		return Result.of(python)
	if device != "auto":
		return started.prefixed('device is "%s", which needs Python.' % device)
	if not can_do_without:
		var message := "%s The renderer cannot stand in, because %s"
		return Result.failure(message % [started.error, Executor.NO_RENDERER])
	if started.failed and not _is_silent and Launcher.has_python():
		_is_silent = true
		push_warning("Kompute goes on without Python. " + started.error)
	return Result.of(renderer() if has_renderer else plain_gdscript())


## Gives a [Dictionary] for each device that can be asked for.
func devices() -> Result:
	var listed := interpreter.request("models.devices", [])
	if not has_renderer:
		return listed
	var name := RenderingServer.get_rendering_device().get_device_name()
	var own := {"id": "renderer", "name": name, "kind": "renderer"}
	return Result.of(([] if listed.failed else listed.value) + [own])


## Call it on the main thread, once a frame.
func tick() -> void:
	gpu.begin_frame()
	cpu.begin_frame()
	if _has_made_renderer:
		_renderer.tick()


## Call it at quit, once all work is cancelled, so that no thread goes on waiting.
func interrupt() -> void:
	_is_silent = true
	is_interrupted = true
	interpreter.abandon_start()
	gpu.close()
	cpu.close()
	if _has_made_renderer:
		_renderer.interrupt()


## Call it on the main thread, once the other threads have ended.
func close() -> void:
	if _renderer:
		_renderer.close()
	if has_renderer:
		OS.remove_logger(_errors)


# Call it under the mutex.
func _shared_library() -> RefCounted:
	if not _library:
		_library = load(LIBRARY).new(interpreter)
	return _library


static func _takes_notes() -> bool:
	return not (Engine.is_editor_hint() or Disk.is_read_only("res://"))
