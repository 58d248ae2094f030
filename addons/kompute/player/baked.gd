@tool
extends RefCounted
## A [code].kpplan[/code] file, which kpcore/bake/file.py writes.
##
## Its kernels are code, so it is only as safe as its source. Its form is checked all the same.

const Json := preload("../files/json.gd")
const MAGIC := "KPPLAN\r\n"
const VERSION := 1
const HEADER_BYTES := 48
const LARGEST_BODY := 1 << 30
## No zlib stream unpacks to more than this many times its size.
const MOST_INFLATION := 1032

const WORD := [0, (1 << 32) - 1]
const MANIFEST := {"request": {"*": TYPE_STRING}, "facts": {}, "blobs": {"*": [Json.COUNT]}}
const DISPATCH := {
	"kernel": TYPE_STRING,
	"buffers": [TYPE_STRING],
	"groups": [[1, 65535]],
	"constants": [WORD],
	"types": TYPE_STRING,
	"push": [WORD],
	"waits": TYPE_BOOL,
}
const PLAN := {
	"buffers": {"*": [1, 1 << 27]},
	"inputs": [TYPE_STRING],
	"contents": [TYPE_ARRAY],
	"programs": {"*": [DISPATCH]},
	"facts": {},
}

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
	elif content.decode_u32(8) != VERSION:
		problem = "has plan format %d, and this addon plays format %d"
		problem %= [content.decode_u32(8), VERSION]
	else:
		var flaw := _unpack(content)
		problem = "is damaged: " + flaw if flaw else ""


static func digest(bytes: PackedByteArray) -> PackedByteArray:
	var hasher := HashingContext.new()
	hasher.start(HashingContext.HASH_SHA256)
	if bytes:
		hasher.update(bytes)
	return hasher.finish()


func has_blob(name: String) -> bool:
	return name in _blobs


## It is empty if there is no such blob.
func blob(name: String) -> PackedByteArray:
	var place := PackedInt64Array(_blobs.get(name, [0, 0]))
	return _body.slice(_start + place[0], _start + place[0] + place[1])


## A plan's buffers, contents, programs and facts, or a [String] that says why there is none. JSON
## makes every number in them a float.
func plan(name: String) -> Variant:
	var found: Variant = Json.parse(blob("plan/" + name).get_string_from_utf8())
	if Json.fits(found, PLAN) and _holds_together(found):
		return found
	return 'The baked plan "%s" is missing or damaged. Run `kpcore bake`, and export again.' % name


# Returns what is wrong, if anything.
func _unpack(content: PackedByteArray) -> String:
	# A driver trusts the code that it is given, and can crash on damage.
	var packed := content.slice(HEADER_BYTES)
	if digest(packed) != content.slice(16, HEADER_BYTES):
		return "it does not match its checksum"
	var size := content.decode_u32(12)
	if size >= 4 and size <= mini(LARGEST_BODY, MOST_INFLATION * packed.size()):
		_body = packed.decompress(size, FileAccess.COMPRESSION_DEFLATE)
	if _body.is_empty() or _body.size() != size:
		return "it is not of the size that it claims"
	_start = 4 + _body.decode_u32(0)
	var manifest: Variant = Json.parse(_body.slice(4, _start).get_string_from_utf8())
	if not (Json.fits(manifest, MANIFEST) and manifest.blobs.values().all(_is_inside)):
		return "its manifest is wrong"
	request = manifest.request
	facts = manifest.facts
	_blobs = manifest.blobs
	return ""


func _is_inside(place: Array) -> bool:
	return place.size() == 2 and _start + place[0] + place[1] <= _body.size()


func _holds_together(found: Dictionary) -> bool:
	var sizes: Dictionary = found.buffers
	for constant: Array in found.contents:
		if constant.size() != 3 or not (constant[0] in sizes and constant[2] in _blobs):
			return false
		var room: float = sizes[constant[0]] - _blobs[constant[2]][1]
		if room < 0 or not Json.fits(constant[1], [0, room]):
			return false
	for program: Array in found.programs.values():
		for step: Dictionary in program:
			var is_bound := has_blob("kernel/" + step.kernel) and sizes.has_all(step.buffers)
			var is_typed: bool = step.types.length() == step.constants.size()
			if not (is_bound and is_typed and step.groups.size() == 3 and step.push.size() <= 32):
				return false
	return not sizes.is_empty()
