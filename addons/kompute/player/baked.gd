@tool
extends RefCounted
## A [code].kpplan[/code] file, which kpcore/bake/file.py writes.

const MAGIC := "KPPLAN\r\n"
const VERSION := 1
const HEADER_BYTES := 48

## Why the file cannot be used, as the end of a sentence. It is empty if it can.
var problem := ""
## What the file was baked from.
var request := {}
var facts := {}

var _body := PackedByteArray()
var _blobs := {}
var _start := 0


func _init(content: PackedByteArray) -> void:
	if content.size() < HEADER_BYTES or content.slice(0, 8) != MAGIC.to_ascii_buffer():
		problem = "is not a baked plan"
		return
	var version := content.decode_u32(8)
	if version != VERSION:
		problem = "has plan format %d, and this addon plays format %d" % [version, VERSION]
		return
	# A driver trusts the code that it is given, and can crash on damage.
	var packed := content.slice(HEADER_BYTES)
	if not packed.is_empty() and digest(packed) == content.slice(16, HEADER_BYTES):
		_body = packed.decompress(content.decode_u32(12), FileAccess.COMPRESSION_DEFLATE)
	if _body.size() < 4 or _body.size() != content.decode_u32(12):
		problem = "is damaged: it does not match its checksum"
		return
	_start = 4 + _body.decode_u32(0)
	var manifest: Dictionary = JSON.parse_string(_body.slice(4, _start).get_string_from_utf8())
	request = manifest.request
	facts = manifest.facts
	_blobs = manifest.blobs


static func digest(bytes: PackedByteArray) -> PackedByteArray:
	var hasher := HashingContext.new()
	hasher.start(HashingContext.HASH_SHA256)
	hasher.update(bytes)
	return hasher.finish()


func has_blob(name: String) -> bool:
	return name in _blobs


func blob(name: String) -> PackedByteArray:
	var offset: int = _start + _blobs[name][0]
	return _body.slice(offset, offset + int(_blobs[name][1]))


## A plan's buffers, contents, programs and facts. JSON makes every number in them a float.
func plan(name: String) -> Dictionary:
	return JSON.parse_string(blob("plan/" + name).get_string_from_utf8())
