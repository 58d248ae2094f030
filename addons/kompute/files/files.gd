@tool
extends RefCounted
## Reads, checks and writes [code].kpmodel[/code] and [code].kpdata[/code] files, with no Python.
##
## Any thread may use it. docs/formats.md specifies both formats.

const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const MODEL := "kpmodel"
const DATASET := "kpdata"
const VERSION := "1"
const LARGEST_FILE := 16 << 30
# The metadata that each format holds as JSON, in the order that the checksum takes it.
const DESCRIPTIONS := {MODEL: ["graph", "model"], DATASET: ["dataset"]}


## Gives the bytes of a file.
static func read(path: String) -> Result:
	if not FileAccess.file_exists(path) and FileAccess.file_exists(_aside(path)):
		DirAccess.rename_absolute(_aside(path), path)
	var file := FileAccess.open(path, FileAccess.READ)
	if not file:
		var error := FileAccess.get_open_error()
		var message := "Could not open %s: %s. Check the path." % [path, error_string(error)]
		return Result.failure(message, error)
	if file.get_length() > LARGEST_FILE:
		return _foreign("%s is beyond the limit of %d GiB." % [path, LARGEST_FILE >> 30])
	return Result.of(file.get_buffer(file.get_length()))


## Gives the bytes of a [code].kpmodel[/code] that matches its checksum.
static func read_model(path: String) -> Result:
	if path.get_extension().to_lower() == "onnx":
		return _foreign("%s is an ONNX file. Use load(), or a node's load_model()." % path)
	var content := read(path)
	var file := content if content.failed else unpack(MODEL, content.value, path)
	return file if file.failed else content


## Whether the path lies inside an exported game's pack.
static func is_read_only(path: String) -> bool:
	var project_file := ProjectSettings.globalize_path("res://project.godot")
	return path.begins_with("res://") and not FileAccess.file_exists(project_file)


## Replaces a file so that a crash or a full disk leaves the old one whole.
##
## On Windows, Godot's rename first deletes what is in its way. So with [param sets_aside] the old
## file is moved out of the way instead, and [method read] brings it back after a crash.
static func write(
	path: String, content: PackedByteArray, sets_aside := OS.has_feature("windows")
) -> Result:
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
		error = _replace(draft, path, sets_aside) if is_whole else ERR_FILE_CANT_WRITE
		if error == OK:
			return Result.of()
		DirAccess.remove_absolute(draft)
	if not DirAccess.dir_exists_absolute(draft.get_base_dir()):
		return Result.failure("Could not write %s: its folder does not exist." % path, error)
	var cure := "Check that it may be written to, and that the disk has room."
	return Result.failure("Could not write %s: %s. %s" % [path, error_string(error), cure], error)


## A file's bytes. [param descriptions] are the JSON texts that [constant DESCRIPTIONS] names.
static func pack(format: String, descriptions: Array, tensors: Dictionary) -> PackedByteArray:
	var metadata := {"format": format, "version": VERSION}
	for index in descriptions.size():
		metadata[DESCRIPTIONS[format][index]] = descriptions[index]
	metadata.sha256 = Safetensors.digest("".join(descriptions), tensors)
	return Safetensors.encode(metadata, tensors)


## Gives a Safetensors.Contents. [param name] is what a failure calls the file. Without
## [param with_data] it reads only the header, and skips the checksum.
static func unpack(
	format: String, content: PackedByteArray, name: String, with_data := true
) -> Result:
	if content.slice(0, 23) == "version https://git-lfs".to_ascii_buffer():
		return _foreign("%s is a Git LFS pointer, not the file itself. Run `git lfs pull`." % name)
	var decoded := Safetensors.decode(content, with_data)
	if decoded.failed:
		return damaged(name, decoded.error)
	var file: Safetensors.Contents = decoded.value
	if file.metadata.get("format", "") != format:
		return _foreign("%s is a safetensors file, but not a .%s file." % [name, format])
	var version: String = file.metadata.get("version", "")
	if version != VERSION:
		var message := "%s has format version %s, and this addon reads version %s. Upgrade it."
		return _foreign(message % [name, version.left(20).strip_escapes(), VERSION])
	var whole := ""
	for key: String in DESCRIPTIONS[format]:
		whole += file.metadata.get(key, "")
		file.descriptions[key] = Json.parse(file.metadata.get(key, ""))
		if file.descriptions[key] is not Dictionary:
			return damaged(name, "its description is not JSON")
	if with_data and file.metadata.get("sha256", "") != Safetensors.digest(whole, file.tensors):
		return damaged(name, "its contents do not match their checksum")
	return decoded


static func damaged(name: String, cause: String) -> Result:
	# The cause may quote a name from the file, which may have line breaks.
	var message := "%s is damaged: %s. Restore it." % [name, cause.strip_escapes()]
	return Result.failure(message, ERR_FILE_CORRUPT)


static func _replace(draft: String, path: String, sets_aside: bool) -> Error:
	if not (sets_aside and FileAccess.file_exists(path)):
		return DirAccess.rename_absolute(draft, path)
	var error := DirAccess.rename_absolute(path, _aside(path))
	if error != OK:
		return error
	error = DirAccess.rename_absolute(draft, path)
	if error == OK:
		DirAccess.remove_absolute(_aside(path))
	else:
		DirAccess.rename_absolute(_aside(path), path)
	return error


static func _aside(path: String) -> String:
	return path + ".kompute-old"


static func _foreign(message: String) -> Result:
	return Result.failure(message, ERR_FILE_UNRECOGNIZED)
