@tool
extends RefCounted
## Where a [KomputeModel] keeps its weights, and training puts new ones. Any thread may use it.
##
## A model that is cleared or loaded takes a new one, which an earlier training cannot reach.
## ModelFile is not named here, since that would compile it as the game starts.

# The mutex guards what follows it.
var _mutex := Mutex.new()
var _loaded: PackedByteArray
# The latest ModelFile of any training. It is turned into bytes only when those are asked for.
var _file: RefCounted
var _origin := ""
# What content() last gave, and in which frame.
var _given: PackedByteArray
var _given_in := -1


func _init(loaded := PackedByteArray()) -> void:
	_loaded = loaded.duplicate()


func is_empty() -> bool:
	_mutex.lock()
	var has_none := _file == null and _loaded.is_empty()
	_mutex.unlock()
	return has_none


## The bytes of a file with the latest weights.
func content() -> PackedByteArray:
	var file := latest()
	var bytes: PackedByteArray = file.to_content() if file else _loaded
	if Thread.is_main_thread():
		_mutex.lock()
		_given = bytes
		_given_in = Engine.get_process_frames()
		_mutex.unlock()
	return bytes.duplicate()


## Whether these bytes are its content. Training may move on between the two halves of
## [code]model.content = model.content[/code], so what was last read in this frame counts too.
func holds(bytes: PackedByteArray) -> bool:
	_mutex.lock()
	var was_just_read := _given_in == Engine.get_process_frames() and bytes == _given
	_mutex.unlock()
	return was_just_read or bytes == content()


## Training has stopped, so what was read before that may be out of date for good.
func settle() -> void:
	_mutex.lock()
	_given = PackedByteArray()
	_given_in = -1
	_mutex.unlock()


## The ModelFile that was last published, or null.
func latest() -> RefCounted:
	_mutex.lock()
	var file := _file
	_mutex.unlock()
	return file


## The same, but null unless it has this [method origin].
func latest_from(wanted: String) -> RefCounted:
	_mutex.lock()
	var file := _file if wanted == _origin else null
	_mutex.unlock()
	return file


## Names the design that training began with, since brains that share an empty model each bring
## their own. It is empty for weights that began as a file.
func origin() -> String:
	_mutex.lock()
	var found := _origin
	_mutex.unlock()
	return found


## With a null [param file], it is as it was before any training.
func publish(file: RefCounted, from: String) -> void:
	_mutex.lock()
	_file = file
	_origin = from
	_mutex.unlock()
