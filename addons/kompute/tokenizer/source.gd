@tool
extends RefCounted
## The bytes of a [code]tokenizer.json[/code], which are read when they are first needed, on
## whichever thread needs them. So loading a scene does not wait for that.

const Result := preload("../values/result.gd")
# Loaded on first use, to keep it out of the game's start-up.
const _PIPELINE := "res://addons/kompute/tokenizer/pipeline.gd"

var content: PackedByteArray
## The file that they came from, if that is known.
var path: String

var _mutex := Mutex.new()
var _pipeline: Result


func _init(bytes := PackedByteArray(), from := "") -> void:
	content = bytes
	path = from


## Gives a Pipeline.
func pipeline() -> Result:
	if content.is_empty() and not path:
		var message := "The tokenizer is empty. Give it a tokenizer.json with load_file()."
		return Result.failure(message, ERR_UNCONFIGURED)
	_mutex.lock()
	if not _pipeline:
		_pipeline = load(_PIPELINE).read(content, path if path else "The tokenizer")
	var found := _pipeline
	_mutex.unlock()
	return found
