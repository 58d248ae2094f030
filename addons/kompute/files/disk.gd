@tool
extends RefCounted
## Reads and replaces whole files, so that no save destroys what cannot be had again.
##
## GDScript cannot flush a file, so a power cut may leave the latest save empty or cut short. The
## one before it is therefore kept, by renaming: a copy would be as unflushed as the new file.
## Any thread may use this.

const Result := preload("../values/result.gd")
const Unloaded := preload("unloaded.gd")
const LARGEST_FILE := 16 << 30
## These follow a file's name: for the save before it, for one that was saved over without having
## been loaded, and for the earlier file in the middle of a save.
const PREVIOUS := ".previous"
const UNLOADED := ".unloaded"
const ASIDE := ".kompute-old"

# A read must not come between the renames of a save.
static var _mutex := Mutex.new()


## Gives the bytes of a file.
static func read(path: String) -> Result:
	_mutex.lock()
	_recover(path)
	var content := _bytes_of(path)
	_mutex.unlock()
	return content


## Replaces a file and keeps the earlier one. A crash or a full disk leaves that one whole.
## [param is_sound] takes the earlier file's bytes, and says whether they could be loaded.
static func save(path: String, content: PackedByteArray, is_sound: Callable) -> Result:
	_mutex.lock()
	# After a crash in mid-save, a game that looked for the file found none, and did not load it.
	var was_hidden := _recover(path)
	var earlier := _bytes_of(path)
	var result := Result.of()
	if earlier.failed or earlier.value != content:
		var is_unloaded := was_hidden or Unloaded.has(path) or Unloaded.has(path + PREVIOUS)
		var is_kept: bool = is_unloaded or earlier.failed or not is_sound.call(earlier.value)
		result = _write(path, content, _swap.bind(is_kept))
	_mutex.unlock()
	return result


## Replaces a file that can be made again, and keeps nothing of it.
static func overwrite(path: String, content: PackedByteArray) -> Result:
	return _write(path, content, DirAccess.rename_absolute)


## Whether the path lies inside an exported game's pack.
static func is_read_only(path: String) -> bool:
	var project_file := ProjectSettings.globalize_path("res://project.godot")
	return path.begins_with("res://") and not FileAccess.file_exists(project_file)


static func _bytes_of(path: String) -> Result:
	var file := FileAccess.open(path, FileAccess.READ)
	if not file:
		var error := FileAccess.get_open_error()
		var message := "Could not open %s: %s. Check the path." % [path, error_string(error)]
		return Result.failure(message, error)
	if file.get_length() > LARGEST_FILE:
		var message := "%s is beyond the limit of %d GiB." % [path, LARGEST_FILE >> 30]
		return Result.failure(message, ERR_FILE_UNRECOGNIZED)
	return Result.of(file.get_buffer(file.get_length()))


# `put` takes the paths of a finished draft and of the file, and gives an Error.
static func _write(path: String, content: PackedByteArray, put: Callable) -> Result:
	if is_read_only(path):
		var message := "%s is read-only in an exported game. Save under user:// instead." % path
		return Result.failure(message, ERR_FILE_CANT_WRITE)
	var suffix := Crypto.new().generate_random_bytes(8).hex_encode()
	var draft := path.get_base_dir().path_join(".kompute-%s.tmp" % suffix)
	var file := FileAccess.open(draft, FileAccess.WRITE)
	var error := FileAccess.get_open_error()
	if file:
		file.store_buffer(content)
		file.close()
		var is_whole := FileAccess.get_size(draft) == content.size()
		error = put.call(draft, path) if is_whole else ERR_FILE_CANT_WRITE
		if error == OK:
			return Result.of()
		DirAccess.remove_absolute(draft)
	if not DirAccess.dir_exists_absolute(draft.get_base_dir()):
		return Result.failure("Could not write %s: its folder does not exist." % path, error)
	var cure := "Check that it may be written to, and that the disk has room."
	return Result.failure("Could not write %s: %s. %s" % [path, error_string(error), cure], error)


# The earlier file becomes the previous save, or with `is_kept` gets a name that no save replaces.
static func _swap(draft: String, path: String, is_kept: bool) -> Error:
	if not _has_anything_to_keep(path):
		Unloaded.forget(path)
		return DirAccess.rename_absolute(draft, path)
	var moved := _unused_name(path + UNLOADED) if is_kept else path + ASIDE
	var error := DirAccess.rename_absolute(path, moved)
	if error != OK:
		return error
	error = DirAccess.rename_absolute(draft, path)
	if error != OK:
		DirAccess.rename_absolute(moved, path)
	elif is_kept:
		_finish_keeping(path, moved)
	else:
		DirAccess.rename_absolute(moved, path + PREVIOUS)
	return error


# An empty file may be all that a power cut left, and then the save before it matters.
static func _has_anything_to_keep(path: String) -> bool:
	if not FileAccess.file_exists(path):
		return false
	return FileAccess.get_size(path) != 0 or FileAccess.file_exists(path + PREVIOUS)


# The save before a file that was not loaded may be the last good one, so it is kept too.
static func _finish_keeping(path: String, kept: String) -> void:
	Unloaded.forget(path)
	Unloaded.forget(path + PREVIOUS)
	var message := "Kompute: %s had not been loaded, so it is kept as %s." % [path, kept]
	if FileAccess.file_exists(path + PREVIOUS):
		DirAccess.rename_absolute(path + PREVIOUS, kept + PREVIOUS)
		message += " The save before it is kept as %s." % (kept + PREVIOUS)
	push_warning(message)


static func _unused_name(wanted: String) -> String:
	var name := wanted
	var number := 1
	while _is_taken(name) or _is_taken(name + PREVIOUS):
		number += 1
		name = "%s-%d" % [wanted, number]
	return name


static func _is_taken(path: String) -> bool:
	return FileAccess.file_exists(path) or DirAccess.dir_exists_absolute(path)


# Tidies up after a save that died between its renames. Returns whether the file was missing.
static func _recover(path: String) -> bool:
	if not FileAccess.file_exists(path + ASIDE):
		return false
	var is_missing := not FileAccess.file_exists(path)
	DirAccess.rename_absolute(path + ASIDE, path if is_missing else path + PREVIOUS)
	return is_missing
