@tool
extends RefCounted
## Reads, checks and writes [code].kpmodel[/code] and [code].kpdata[/code] files, with no Python.
##
## Any thread may use it. docs/formats.md specifies both formats.

const Disk := preload("disk.gd")
const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const MODEL := "kpmodel"
const DATASET := "kpdata"
const VERSION := "1"
# The metadata that each format holds as JSON, in the order that the checksum takes it.
const DESCRIPTIONS := {MODEL: ["graph", "model"], DATASET: ["dataset"]}


## Gives the bytes of a file. Whoever loads them tells [method note_load] how that ended.
static func read(path: String) -> Result:
	return Disk.read(path)


## Notes how a load by [param reader] ended, and gives its result back. After a failure, the next
## save to that path keeps the file under another name.
static func note_load(path: String, result: Result, reader: Object) -> Result:
	if not result.failed:
		Disk.Unloaded.remove(path, reader)
		return result
	Disk.Unloaded.add(path, reader)
	var previous := path + Disk.PREVIOUS
	if FileAccess.file_exists(path) and FileAccess.file_exists(previous):
		var message := "%s The save before it is %s." % [result.error, previous]
		return Result.failure(message, result.code)
	return result


## Gives the bytes of a [code].kpmodel[/code] that matches its checksum.
static func read_model(path: String) -> Result:
	if path.get_extension().to_lower() == "onnx":
		return _foreign("%s is an ONNX file. Use load(), or a node's load_model()." % path)
	var content := read(path)
	var file := content if content.failed else unpack(MODEL, content.value, path)
	return file if file.failed else content


## Whether the path lies inside an exported game's pack.
static func is_read_only(path: String) -> bool:
	return Disk.is_read_only(path)


## Replaces a file, and keeps the earlier one beside it. A failure leaves that one in its place.
## A file that has this content already is left alone, and so may be read-only.
static func write(path: String, content: PackedByteArray) -> Result:
	return Disk.save(path, content, _is_sound)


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


static func _is_sound(content: PackedByteArray) -> bool:
	return not (unpack(MODEL, content, "").failed and unpack(DATASET, content, "").failed)


static func _foreign(message: String) -> Result:
	return Result.failure(message, ERR_FILE_UNRECOGNIZED)
