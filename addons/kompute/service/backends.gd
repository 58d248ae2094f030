@tool
extends RefCounted
## The two back ends, kpcore and the plan player, and the choice between them.
##
## The player is named by the device that chose it, "renderer" or "auto", and Python by "". Any
## thread may use it.

const Launcher := preload("launcher.gd")
const Python := preload("python.gd")
const Reply := preload("reply.gd")
# Loaded on first use: a game that has Python may never need it.
const PLAYER := "res://addons/kompute/player/player.gd"
const NO_RENDERER := (
	"Godot has no RenderingDevice here: it runs headless, on the web or with the Compatibility "
	+ "renderer."
)

var python := Python.new()

var _player: RefCounted
# Going on without Python is worth one warning, and none if the game is quitting.
var _is_silent := false
var _mutex := Mutex.new()
# The jobs that the player has begun. Only the worker uses it.
var _played_jobs: Dictionary[int, bool] = {}


func player() -> RefCounted:
	if not _player:
		var script: GDScript = load(PLAYER)
		_mutex.lock()
		if not _player:
			_player = script.new(python)
		_mutex.unlock()
	return _player


## Returns [code]{played_as, problem}[/code]. With [param stays], "auto" does not try Python again.
func choose(device: String, needs_gpu: bool, stays: bool) -> Dictionary:
	var has_renderer := RenderingServer.get_rendering_device() != null
	var choice := {"played_as": "", "problem": ""}
	if device == "renderer":
		choice.played_as = device
		if not has_renderer:
			choice.problem = 'device is "renderer", but %s Use "auto".' % NO_RENDERER
	elif device == "auto" and stays and (has_renderer or not needs_gpu):
		choice.played_as = device
	elif device == "auto":
		var problem := _start_python()
		choice.played_as = device if problem else ""
		if problem and needs_gpu and not has_renderer:
			choice.problem = "%s The renderer cannot stand in, because %s" % [problem, NO_RENDERER]
		elif problem and not _is_silent and Launcher.has_python():
			_is_silent = true
			push_warning("Kompute goes on without Python. " + problem)
	elif _player:
		# If Python cannot start, an object in the player must stay there and go on working.
		var problem := _start_python()
		if problem:
			choice.problem = 'device is "%s", which needs Python. %s' % [device, problem]
	return choice


func request(played_as: String, operation: String, arguments: Array, job := 0) -> Reply:
	if not played_as:
		return python.request(operation, arguments, job)
	var reply: Reply = player().request(operation, arguments, job, played_as)
	if not reply.is_final():
		_played_jobs[job] = true
	return reply


## Resumes or cancels a job, wherever it began.
func proceed(operation: String, arguments: Array, job: int) -> Reply:
	return request("auto" if _played_jobs.erase(job) else "", operation, arguments, job)


func release(handle: int) -> Reply:
	if _player:
		_player.hold(handle, null)
	if python.is_ready():
		python.request("release", [handle])
	return Reply.new(Reply.Status.DONE, null)


func devices() -> Reply:
	var reply := python.request("system.devices", [0])
	var rd := RenderingServer.get_rendering_device()
	if not rd:
		return reply
	var renderer := {"id": "renderer", "name": rd.get_device_name(), "kind": "renderer"}
	return Reply.new(Reply.Status.DONE, ([] if reply.has_failed() else reply.value) + [renderer])


## Call it at quit, so that a Python that is slow to start does not hold the game up.
func abandon_start() -> void:
	_is_silent = true
	python.abandon_start()


## Call it on the main thread, once a frame.
func tick() -> void:
	if _player:
		_player.tick()


## Call it on the main thread, once the worker has ended.
func close() -> void:
	if _player:
		_player.close()


# Returns why it cannot start, if it cannot.
func _start_python() -> String:
	if python.is_ready():
		return ""
	var reply := python.request("release", [0])
	return reply.value if reply.has_failed() else ""
