@tool
extends Node
## What Kompute's nodes have in common: cancelling, errors, and a driver that does their work.

## A call failed. [param message] names the node, the cause and the cure.
signal failed(message: String)
## A long call is over. It comes exactly once for each, in a later frame, whether the call
## succeeded, failed or was cancelled.
signal finished(ok: bool)

const _DRIVERS := "res://addons/kompute/drivers/%s.gd"

# The drivers that some node has begun to compile.
static var _begun: Array[String] = []

# Made on first use. Naming its type would compile the whole addon at start-up.
var _driver: RefCounted
var _making := Mutex.new()
var _compiler: Thread


func _notification(what: int) -> void:
	if what == NOTIFICATION_READY:
		# Deferred, because the rest of the scene's scripts would wait for the compiler.
		_compile_driver.call_deferred()
	elif what == NOTIFICATION_PREDELETE:
		if _driver:
			_driver.close()
		if _compiler:
			_compiler.wait_to_finish()


func _get_configuration_warnings() -> PackedStringArray:
	return load("res://addons/kompute/service/launcher.gd").warnings()


## Stops the long call that is running, if any. [signal finished] follows with [code]false[/code].
func cancel() -> void:
	if _driver:
		_driver.link.cancel()


## The message of the latest failure, available as soon as a blocking call returns.
func get_last_error() -> String:
	return _driver.last_error if _driver else ""


## The devices that can be asked for, each with an [code]id[/code], a [code]name[/code] and a
## [code]kind[/code]. Await the result. It starts Python, so it also serves as a warm-up.
func list_devices_async() -> Signal:
	return _driven().link.request_async("system.devices", [], [])


# Overridden to name the node's operations.
func _family() -> String:
	return "driver"


# The node's script in drivers/.
func _driver_name() -> String:
	return _family()


# Not load_threaded_request(), which can leak an object if the game quits as the load ends.
func _compile_driver() -> void:
	var path := _DRIVERS % _driver_name()
	if OS.has_feature("threads") and not (_driver or path in _begun or Engine.is_editor_hint()):
		_begun.append(path)
		_compiler = Thread.new()
		_compiler.start(ResourceLoader.load.bind(path))


func _driven() -> RefCounted:
	_making.lock()
	if not _driver:
		_driver = load(_DRIVERS % _driver_name()).new(self)
	_making.unlock()
	return _driver
