@tool
extends Node
## What Kompute's nodes have in common: cancelling, errors, and a host that does their work.

## A call failed. [param message] names the node, the cause and the cure.
signal failed(message: String)
## A long call is over. It comes exactly once for each, in a later frame, whether the call
## succeeded, failed or was cancelled. Whoever connects or awaits after a new training has begun
## hears only of that one, and not of the one that it cancelled.
signal finished(ok: bool)

const _DEVICE_THREAD := "res://addons/kompute/executors/renderer/device_thread.gd"
const _LINK := "res://addons/kompute/host/link.gd"
const _HOSTS := "res://addons/kompute/host/%s/host.gd"
const _RECIPES := "res://addons/kompute/host/%s/recipe.gd"
const _PLAIN_RECIPE := "res://addons/kompute/host/recipe.gd"

# The families whose hosts some node has begun to compile, and those that are compiled.
static var _begun: Array[String] = []
static var _compiled: Array[String] = []
# Godot cannot compile two scripts at once if they share others.
static var _compiling := Mutex.new()
static var _listing := Mutex.new()

# Made on first use. Naming its type would compile more of the addon at start-up.
var _link: RefCounted
var _making := Mutex.new()
var _compiler: Thread


static func _static_init() -> void:
	if RenderingServer.get_rendering_device() and not Engine.is_editor_hint():
		_prepare_for_frames.call_deferred()


func _notification(what: int) -> void:
	if what == NOTIFICATION_READY and not Engine.is_editor_hint():
		# Deferred, because the rest of the scene's scripts would wait for the compiler.
		_prefetch.call_deferred()
	elif what == NOTIFICATION_PREDELETE:
		if _link:
			_link.close()
		if _compiler:
			_compiler.wait_to_finish()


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


# Overridden to name the private properties that the host reads, as it does the public ones.
func _hidden_settings() -> Array[String]:
	return []


func _recipe() -> Script:
	var own := _RECIPES % _family()
	return load(own if ResourceLoader.exists(own) else _PLAIN_RECIPE)


func _linked() -> RefCounted:
	_making.lock()
	if not _link:
		_link = load(_LINK).new(self)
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


# Has the host compiled on a thread, and returns whether that is done. It is not left to
# load_threaded_request(), which can leak an object if the game quits as the load ends.
func _prefetch() -> bool:
	_listing.lock()
	var is_ready := _family() in _compiled or not OS.has_feature("threads")
	if not (is_ready or _family() in _begun):
		_begun.append(_family())
		_compiler = Thread.new()
		_compiler.start(_compile.bind(_family()))
	_listing.unlock()
	return is_ready


# What would hold up the frame of a first call is done as the game loads its first Kompute node.
static func _prepare_for_frames() -> void:
	load(_LINK)
	load(_DEVICE_THREAD).start_early()


static func _compile(family: String) -> GDScript:
	_listing.lock()
	var is_ready := family in _compiled
	_listing.unlock()
	if not is_ready:
		# The link comes first, since a call that does not block needs only that.
		load(_LINK)
		_compiling.lock()
		load(_HOSTS % family)
		_compiling.unlock()
		_listing.lock()
		_compiled.append(family)
		_listing.unlock()
	return load(_HOSTS % family)
