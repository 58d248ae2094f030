@tool
extends RefCounted
## A local [RenderingDevice] and its thread, which Godot lets alone record on it.
##
## While a driver makes a device it holds the whole process's drawing up, for a tenth of a second or
## so. A game without Python therefore has it made as it loads its first Kompute node.

const Launcher := preload("../python/launcher.gd")
const KEY := &"_kompute_device_thread"

static var _taking := Mutex.new()

var _rd: RenderingDevice
var _thread := Thread.new()
var _made := Semaphore.new()
var _given := Semaphore.new()
var _work: Callable


func _init() -> void:
	_thread.start(_run)


## Call it on the main thread.
static func start_early() -> void:
	var tree := Engine.get_main_loop() as SceneTree
	if tree and not Launcher.has_python():
		_taking.lock()
		tree.set_meta(KEY, new())
		_taking.unlock()
		tree.root.tree_exiting.connect(_stop_if_unused)


## The one that was started early, if nobody has taken it, and otherwise null.
static func take_early() -> RefCounted:
	var tree := Engine.get_main_loop()
	_taking.lock()
	var early: RefCounted = tree.get_meta(KEY) if tree.has_meta(KEY) else null
	tree.set_meta(KEY, null)
	_taking.unlock()
	return early


## Waits for the device, which is null if Godot could not make one. Call it once.
func device() -> RenderingDevice:
	_made.wait()
	return _rd


## Has the thread call [param work], and then free the device and end.
func start(work: Callable) -> void:
	_work = work
	_given.post()


func wait_to_finish() -> void:
	_thread.wait_to_finish()


func _run() -> void:
	_rd = RenderingServer.create_local_rendering_device()
	_made.post()
	_given.wait()
	if _rd and _work.is_valid():
		_work.call()
	if _rd:
		_rd.free()


static func _stop_if_unused() -> void:
	var early := take_early()
	if early:
		early.start(Callable())
		early.wait_to_finish()
