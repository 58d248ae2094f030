@tool
@icon("../icons/tokenizer.svg")
class_name KomputeTokenizer
extends Resource
## Turns text into the token ids that a language model takes, and back.
##
## It reads a Hugging Face [code]tokenizer.json[/code] with WordPiece or byte-level BPE, and gives
## the same ids as their library:
## [codeblock]
## var tokenizer := KomputeTokenizer.new()
## tokenizer.load_file("res://models/tokenizer.json")
## var ids := tokenizer.encode("Got any swords?")
## [/codeblock]
## It holds a copy of the file, so it can be saved in a scene. It needs no Python, and any thread
## may use it.

const Result := preload("../values/result.gd")
const Source := preload("../tokenizer/source.gd")
const _DISK := "res://addons/kompute/files/disk.gd"

## The file that it was read from. Setting it calls [method load_file].
@export_custom(PROPERTY_HINT_FILE_PATH, "*.json", PROPERTY_USAGE_EDITOR) var file: String:
	get:
		return _held().path
	set(value):
		if value:
			load_file(value)
		else:
			_replace(Source.new())
## The bytes of the file.
@export_storage var content: PackedByteArray:
	get:
		return _held().content.duplicate()
	set(value):
		_replace(Source.new(value.duplicate()))

# Saved after the content, so that the inspector can show it again without the file being there.
@export_storage var _path: String:
	get:
		return file
	set(value):
		_replace(Source.new(_held().content, value))

var _mutex := Mutex.new()
var _source := Source.new()


## Reads a [code]tokenizer.json[/code], and blocks. A failure is logged, and changes nothing.
func load_file(path: String) -> Error:
	var found := _read(path)
	if _succeeded(found):
		_replace(found.value)
	return found.code


## The ids of a text. With [param add_special_tokens], they include those that the model expects
## around it, such as [code][CLS][/code] and [code][SEP][/code]. They are never cut short or padded,
## whatever the file says. A failure is logged, and gives no ids.
func encode(text: String, add_special_tokens := true) -> PackedInt32Array:
	var found := _held().pipeline()
	if not _succeeded(found):
		return []
	var ids: PackedInt32Array = found.value.encode(text)
	return found.value.with_template(ids) if add_special_tokens else ids


## The text of some ids. One that is not in the vocabulary is logged, and gives no text.
func decode(ids: PackedInt32Array, skip_special_tokens := true) -> String:
	var found := _held().pipeline()
	if not found.failed:
		found = found.value.decode(ids, not skip_special_tokens)
	return found.value if _succeeded(found) else ""


## One more than the highest id.
func get_vocabulary_size() -> int:
	var found := _held().pipeline()
	return found.value.size if _succeeded(found) else 0


## The id of a token as the file spells it, such as [code]"<|im_end|>"[/code], or -1.
func get_token_id(token: String) -> int:
	var found := _held().pipeline()
	return found.value.id_of(token) if _succeeded(found) else -1


# Gives a Source that is known to be sound.
static func _read(path: String) -> Result:
	var bytes: Result = load(_DISK).read(path)
	if bytes.failed:
		return bytes
	var source := Source.new(bytes.value, path)
	return source.pipeline() if source.pipeline().failed else Result.of(source)


func _held() -> Source:
	_mutex.lock()
	var source := _source
	_mutex.unlock()
	return source


func _replace(source: Source) -> void:
	_mutex.lock()
	_source = source
	_mutex.unlock()
	emit_changed()


func _succeeded(result: Result) -> bool:
	if result.failed:
		push_error(("KomputeTokenizer %s" % resource_path).strip_edges() + ": " + result.error)
	return not result.failed
