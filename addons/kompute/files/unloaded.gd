@tool
extends RefCounted
## Remembers the files whose load has failed or has not ended, so that a save does not destroy them.
##
## Any thread may use it. It names no other script, since it is needed before a host has compiled.

static var _mutex := Mutex.new()
# For each file, the ids of the objects that asked for it and do not have it.
static var _readers: Dictionary[String, Array] = {}


static func add(path: String, reader: Object) -> void:
	if not FileAccess.file_exists(path):
		return
	_mutex.lock()
	var ids: Array = _readers.get_or_add(key_of(path), [])
	# The file stays listed for a reader that has been freed, but its id is not needed.
	ids.assign(_others(ids, reader) + [reader.get_instance_id()])
	_mutex.unlock()


## The reader has loaded the file. Another that has not may still be about to save over it.
static func remove(path: String, reader: Object) -> void:
	var key := key_of(path)
	_mutex.lock()
	_readers[key] = _others(_readers.get(key, []), reader)
	if _readers[key].is_empty():
		_readers.erase(key)
	_mutex.unlock()


static func has(path: String) -> bool:
	_mutex.lock()
	var is_listed := key_of(path) in _readers
	_mutex.unlock()
	return is_listed


## Another file has taken its place.
static func forget(path: String) -> void:
	_mutex.lock()
	_readers.erase(key_of(path))
	_mutex.unlock()


## The same for each way of spelling a path.
static func key_of(path: String) -> String:
	var whole := "res://" + path if path.is_relative_path() else path
	var key := ProjectSettings.globalize_path(whole).simplify_path()
	return key.to_lower() if OS.get_name() in ["Windows", "macOS"] else key


static func _others(ids: Array, reader: Object) -> Array:
	var own := reader.get_instance_id()
	return ids.filter(func(id: int) -> bool: return id != own and is_instance_id_valid(id))
