@tool
extends RefCounted
## The back end that needs no Python: the bridge's operations, played from baked plans.
##
## The operation "logistic.train" is the function "do_train" of operations/logistic.gd. It gets a
## task and then the same arguments as its twin in the bridge.

const Device := preload("device.gd")
const Library := preload("library.gd")
const LocalDevice := preload("local_device.gd")
const Python := preload("../service/python.gd")
const Reply := preload("../service/reply.gd")
const Task := preload("task.gd")
const OPERATIONS := "res://addons/kompute/player/operations/%s.gd"

var library: Library
## The renderer's own device, or null.
var renderer: Device

var _local: LocalDevice
var _local_use := Mutex.new()
# Only the worker uses it.
var _tasks: Dictionary[int, Task] = {}

# The mutex guards what follows it.
var _mutex := Mutex.new()
var _modules: Dictionary[String, RefCounted] = {}
var _objects: Dictionary[int, RefCounted] = {}


func _init(python: Python) -> void:
	library = Library.new(python)
	if RenderingServer.get_rendering_device():
		renderer = Device.new()
		renderer.rd = RenderingServer.get_rendering_device()


## Runs an operation, or its next slice. A [param job] of 0 marks a blocking call.
func request(operation: String, arguments: Array, job := 0, device := "auto") -> Reply:
	var task: Task = _tasks.get(job) if job else null
	if task:
		task.is_cancelled = operation == "cancel"
		task.controls = task.controls if task.is_cancelled else arguments[0]
		task.resumed.emit()
	else:
		task = Task.new()
		task.wanted_device = device
		task.is_blocking = job == 0
		var module := _module(operation.get_slice(".", 0))
		task.begin(Callable(module, "do_" + operation.get_slice(".", 1)), arguments)
	if task.has_local_device:
		_local_use.unlock()
	var reply := task.reply()
	if job and reply.is_final():
		_tasks.erase(job)
	elif job:
		_tasks[job] = task
	return reply


## The object of a handle, or null.
func held(handle: int) -> RefCounted:
	_mutex.lock()
	var object: RefCounted = _objects.get(handle)
	_mutex.unlock()
	return object


func hold(handle: int, object: RefCounted) -> void:
	_mutex.lock()
	if object:
		_objects[handle] = object
	else:
		_objects.erase(handle)
	_mutex.unlock()


## Where a task's work can run, or null.
func device_for(task: Task) -> Device:
	if not (renderer and task.is_blocking):
		return renderer
	if not task.has_local_device:
		task.has_local_device = true
		_local_use.lock()
	if not _local:
		_local = LocalDevice.new()
	return _local if _local.rd else null


## What a training report says of the device.
func describe(task: Task) -> Dictionary:
	var cause := (
		'device is "renderer"' if task.wanted_device == "renderer" else "there is no Python"
	)
	var reason := "Godot's renderer on %s, because %s." % [renderer.rd.get_device_name(), cause]
	return {"device": "renderer", "device_reason": reason}


## Call it on the main thread, once a frame.
func tick() -> void:
	if renderer:
		renderer.tick()


## Call it on the main thread, once the worker has ended.
func close() -> void:
	_objects.clear()
	_modules.clear()
	for device: Device in [renderer, _local]:
		if device:
			device.close()
	renderer = null
	_local = null


func _module(name: String) -> RefCounted:
	_mutex.lock()
	var module: RefCounted = _modules.get(name)
	_mutex.unlock()
	if not module:
		var made: RefCounted = load(OPERATIONS % name).new(self)
		_mutex.lock()
		module = _modules.get_or_add(name, made)
		_mutex.unlock()
	return module
