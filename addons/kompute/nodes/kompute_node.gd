@tool
extends Node
## What Kompute's nodes have in common: cancelling, errors, and a host that does their work.

## A call failed. [param message] names the node, the cause and the cure.
signal failed(message: String)
## A long call is over. It comes exactly once for each, in a later frame, whether the call
## succeeded, failed or was cancelled.
signal finished(ok: bool)

const _LINK := "res://addons/kompute/host/link.gd"
const _RECIPES := "res://addons/kompute/host/%s/recipe.gd"

# Made on first use. Naming its type would compile more of the addon at start-up.
var _link: RefCounted
var _making := Mutex.new()


func _notification(what: int) -> void:
	if what == NOTIFICATION_READY and not Engine.is_editor_hint():
		# Deferred, because the rest of the scene's scripts would wait for the compiler.
		_prefetch.call_deferred()
	elif what == NOTIFICATION_PREDELETE and _link:
		_link.close()


func _get_configuration_warnings() -> PackedStringArray:
	return load("res://addons/kompute/executors/python/launcher.gd").warnings()


## Stops the long call that is running, if any. [signal finished] follows with [code]false[/code].
func cancel() -> void:
	_interrupt(&"cancel")


## The message of the latest failure, available as soon as a blocking call returns.
func get_last_error() -> String:
	return _link.made.last_error if _has_host() else ""


## The devices that can be asked for, each with an [code]id[/code], a [code]name[/code] and a
## [code]kind[/code]. Await the result. It starts Python, so it also serves as a warm-up.
func list_devices_async() -> Signal:
	return _linked().ask(&"list_devices")


# Overridden to name the node's folder in host/.
func _family() -> String:
	return "ports"


func _linked() -> RefCounted:
	_making.lock()
	if not _link:
		_link = load(_LINK).new(self, _family())
	_making.unlock()
	return _link


func _has_host() -> bool:
	return _link != null and _link.made != null


# It waits for the host to compile, so it is for blocking calls.
func _host() -> RefCounted:
	return _linked().host()


func _interrupt(method: StringName) -> void:
	if _link:
		_link.interrupt(method)


func _prefetch() -> void:
	_linked().prefetch()
