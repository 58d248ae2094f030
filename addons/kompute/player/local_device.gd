@tool
extends "device.gd"
## A device for blocking calls. Godot lets only the thread that made such a device use it, so it
## has a thread of its own, and any other may call it.

var _thread := Thread.new()
var _asked := Semaphore.new()
var _answered := Semaphore.new()
var _is_closing := false


## [member rd] is null if Godot could not make one.
func _init() -> void:
	_thread.start(_serve)
	_answered.wait()


## Plays all that is queued, and waits for it. One thread at a time may call it.
func finish() -> void:
	_asked.post()
	_answered.wait()


func close() -> void:
	_is_closing = true
	_asked.post()
	_thread.wait_to_finish()


func _serve() -> void:
	rd = RenderingServer.create_local_rendering_device()
	while not _is_closing:
		while rd and not (_players.is_empty() and _discarded.is_empty()):
			_play(_take_discarded())
			rd.submit()
			rd.sync()
		_answered.post()
		_asked.wait()
	if rd:
		_free_all()
		rd.free()
