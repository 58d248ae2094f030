@tool
extends "../baked/executor.gd"
## Runs baked plans through Godot's own [RenderingDevice], on whichever API the renderer uses.

const ErrorLog := preload("error_log.gd")
const Form := preload("../baked/form.gd")
const LoadedPlan := preload("loaded_plan.gd")
const LocalDevice := preload("local_device.gd")
const MainDevice := preload("main_device.gd")
const PlanFile := preload("../baked/plan_file.gd")
const RendererPredictor := preload("predictor.gd")
const RendererSession := preload("session.gd")
const RendererShader := preload("shader.gd")
const Runner := preload("runner.gd")
const Scheduler := preload("../scheduler.gd")
const SnapshotPredictor := preload("snapshot_predictor.gd")
const Viewer := preload("viewer.gd")
const LIMITS := {"vocabulary": [1, 1 << 24], "max_length": [1, 1 << 24], "per_call": [1, 1 << 24]}

var _scheduler: Scheduler
var _errors: ErrorLog
var _is_software: bool
var _main: MainDevice
# Making it takes a while, so that waits for its first use, under the mutex.
var _mutex := Mutex.new()
var _local: LocalDevice


func _init(library: Library, scheduler: Scheduler, errors: ErrorLog, is_software: bool) -> void:
	_library = library
	_scheduler = scheduler
	_errors = errors
	_is_software = is_software
	_main = MainDevice.new(scheduler, errors, is_software)


func open_session(request: Request) -> Result:
	var file := _library.find(request)
	var entries := file if file.failed else entries_for(request, file.value, request.sizes)
	var device := entries if entries.failed else _local_device()
	if device.failed:
		return device
	var variants := LoadedPlan.variants(device.value, entries.value)
	var loaded := LoadedPlan.first_of(
		device.value, file.value, variants, request.programs, request.sizes
	)
	if loaded.failed:
		return loaded
	var session := RendererSession.new(loaded.value)
	var cause := 'device is "renderer"' if request.device == "renderer" else "Python is not in use"
	session.device = "renderer"
	session.device_reason = (
		"Godot's renderer on %s, because %s." % [_main.rd.get_device_name(), cause]
	)
	session.device_reason += " It uses the fused kernel." if "fused" in loaded.value.key else ""
	return Result.of(session)


func open_predictor(request: Request) -> Result:
	var file := _library.find(request)
	if file.failed or not file.value.has_forms(request.name):
		return _open_predictor(request, _local_device)
	var forms := Form.all_in(file.value, request.name)
	var device := forms if forms.failed else _local_device()
	if device.failed:
		return device
	var runner := Runner.new(device.value, file.value, forms.value)
	if request.file.kind == "text":
		var limits: Variant = file.value.json("limits/" + request.name)
		if not Json.fits(limits, LIMITS):
			return PlanFile.damaged("limits/" + request.name)
		runner.limits = limits
	return Result.of(runner)


## Gives a Viewer, which runs a model on textures.
func open_viewer(request: Request) -> Result:
	var predictor := _open_predictor(request, Result.of.bind(_main))
	var kernels := predictor if predictor.failed else _library.find(Request.new())
	if kernels.failed:
		return kernels
	return Result.of(Viewer.new(_main, predictor.value, kernels.value))


## Gives a SnapshotPredictor, which takes some of its input from textures.
func open_snapshot_predictor(request: Request) -> Result:
	var predictor := _open_predictor(request, Result.of.bind(_main), SnapshotPredictor)
	var kernels := predictor if predictor.failed else _library.find(Request.new())
	if kernels.failed:
		return kernels
	var kernel := _main.pipelines.kernel(kernels.value.kernel("kernel/vision/sample"))
	_main.pipelines.compile([kernel])
	predictor.value.kernel = kernel
	return Result.failure(kernel.problem) if kernel.problem else predictor


func open_shader() -> Result:
	var device := _local_device()
	return device if device.failed else Result.of(RendererShader.new(device.value))


## Call it on the main thread, once a frame.
func tick() -> void:
	_main.tick()


func interrupt() -> void:
	_main.interrupt()


## Call it on the main thread, once the other threads have ended.
func close() -> void:
	_main.close()
	if _local:
		_local.close()


# `device` gives the device, and is called only if there is a plan for it.
func _open_predictor(
	request: Request, device: Callable, kind: GDScript = RendererPredictor
) -> Result:
	var file := _library.find(request)
	var entries := file if file.failed else entries_for(request, file.value, request.sizes)
	if entries.failed:
		return entries
	var first: Dictionary = entries.value[0]
	var plan: Result = file.value.plan(first.key)
	var found: Result = plan if plan.failed else device.call()
	if found.failed:
		return found
	var buckets: Array = entries.value.filter(
		func(entry: Dictionary) -> bool:
			return (
				"rows" in entry.sizes
				and entry.sizes.merged({"rows": first.sizes.rows}, true) == first.sizes
			)
	)
	return Result.of(kind.new(found.value, file.value, buckets, plan.value))


func _local_device() -> Result:
	_mutex.lock()
	if not _local:
		_local = LocalDevice.new(_scheduler, _errors, _is_software)
	_mutex.unlock()
	return Result.of(_local) if _local.rd else Result.failure("Godot made no RenderingDevice.")


## Gives the entries of the plans that are large enough.
static func entries_for(request: Request, file: PlanFile, sizes: Dictionary) -> Result:
	if request.name in file.problems:
		return Result.failure(file.problems[request.name])
	var entries := file.entries(request.name)
	if entries.is_empty():
		return PlanFile.damaged(request.name)
	var large_enough := entries.filter(_holds.bind(sizes))
	if large_enough:
		return Result.of(large_enough)
	var spelt := PackedStringArray()
	for name: String in entries[0].sizes:
		var most: int = entries.map(func(entry: Dictionary) -> int: return entry.sizes[name]).max()
		spelt.append("%d %s (of %d at most)" % [sizes.get(name, 1), name, most])
	var message := "%s are too many for the renderer, alone or together. " % ", ".join(spelt)
	return Result.failure(message + 'Use fewer, or device "vulkan" or "cpu", which need Python.')


static func _holds(entry: Dictionary, sizes: Dictionary) -> bool:
	for name: String in entry.sizes:
		if entry.sizes[name] < sizes.get(name, 0):
			return false
	return true
