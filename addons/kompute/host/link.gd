@tool
extends RefCounted
## A node's way to its host. The host's scripts take many frames to compile, so that is done on
## another thread, and calls that need not block wait here meanwhile.

const Call := preload("call.gd")
const Listeners := preload("listeners.gd")
const Unloaded := preload("../files/unloaded.gd")
const NODES := "res://addons/kompute/nodes"
const PY4GODOT := "res://addons/py4godot/python.gdextension"

## It is null until it is needed.
var made: RefCounted
## What the calls that wait will lead to.
var will_train := false
var will_answer := false

var _node: Node
var _property_names: Array[StringName] = []
var _mutex := Mutex.new()
var _waiting: Array[Call] = []


func _init(node: Node) -> void:
	_node = node


## A copy that later changes to an array do not reach.
static func snapshot(data: Variant) -> Variant:
	if data is Dictionary:
		var copies := {}
		for key: Variant in data:
			copies[key] = snapshot(data[key])
		return copies
	if typeof(data) < TYPE_ARRAY:
		return data
	# py4godot frees a packed array that it passed, even while another array shares its memory.
	if GDExtensionManager.is_extension_loaded(PY4GODOT):
		return bytes_to_var(var_to_bytes(data)) if data is Array else data.slice(0)
	return data.duplicate(true) if data is Array else data.duplicate()


## The host, which this may wait for. Any thread may call it.
func host() -> RefCounted:
	_mutex.lock()
	if not made:
		made = _node._compile(_node._family()).new(_node)
	while _waiting and Thread.is_main_thread():
		_hand_over(_waiting.pop_front())
		will_train = will_train and not _waiting.is_empty()
		will_answer = will_answer and not _waiting.is_empty()
	_mutex.unlock()
	return made


## Makes a call on the host, now or as soon as there is one, with a copy of the arguments.
func send(method: StringName, arguments := []) -> Call:
	var call := Call.new()
	call.method = method
	call.arguments = arguments.map(snapshot)
	call.settings = _node
	_mutex.lock()
	var is_first := _waiting.is_empty()
	if is_first and _host_if_ready():
		_hand_over(call)
	else:
		call.settings = _properties()
		_waiting.append(call)
		if is_first:
			_try_again.call_deferred()
	_mutex.unlock()
	return call


## The same, for a call that is awaited.
func ask(method: StringName, arguments := []) -> Signal:
	var call := send(method, arguments)
	will_answer = not _waiting.is_empty()
	return call.answered


## The same, for loading a model. From now on, a save does not destroy that file.
func ask_to_load(path: String) -> Signal:
	Unloaded.add(path, _node)
	return ask(&"load_model_async", [path])


## The same, for one that starts training.
func train(method: StringName, arguments := []) -> void:
	send(&"supersede", [Listeners.new(_node.finished)])
	send(method, arguments)
	will_train = not _waiting.is_empty()


## The same, for one that ends training. It does nothing if the node has not been used.
func interrupt(method: StringName) -> void:
	if made or _waiting:
		will_train = false
		send(method)


## The node is being freed.
func close() -> void:
	if made or _waiting:
		host().close()


# The host if that needs no waiting, and otherwise null.
func _host_if_ready() -> RefCounted:
	return host() if made or _node._prefetch() else null


func _hand_over(call: Call) -> void:
	var arguments := [call] + call.arguments
	call.arguments = []
	made.callv(call.method, arguments)
	call.settings = null


func _try_again() -> void:
	if _waiting and not _host_if_ready():
		Engine.get_main_loop().process_frame.connect(_on_frame, CONNECT_ONE_SHOT)


func _on_frame() -> void:
	_try_again.call_deferred()


func _properties() -> Dictionary:
	if _property_names.is_empty():
		var script: Script = _node.get_script()
		while script.resource_path.get_base_dir() != NODES:
			script = script.get_base_script()
		for property in script.get_script_property_list():
			if (
				property.usage & PROPERTY_USAGE_SCRIPT_VARIABLE
				and (
					not property.name.begins_with("_") or property.name in _node._hidden_settings()
				)
			):
				_property_names.append(property.name)
	var values := {}
	for name in _property_names:
		values[name] = snapshot(_node.get(name))
	return values
