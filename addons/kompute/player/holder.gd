@tool
extends RefCounted
## What the player keeps for one node. The worker replaces its parts while other threads read them.

var _mutex := Mutex.new()
var _shared := {}
var _for_awaited := {}
var _for_blocking := {}


## What is loaded for a kind of call. Only one thread at a time uses each.
func loaded(is_blocking: bool) -> Dictionary:
	return _for_blocking if is_blocking else _for_awaited


func _read(name: StringName) -> Variant:
	_mutex.lock()
	var value: Variant = _shared.get(name)
	_mutex.unlock()
	return value


func _write(name: StringName, value: Variant) -> void:
	_mutex.lock()
	_shared[name] = value
	_mutex.unlock()
