@tool
extends RefCounted
## A [code].kpplan[/code] file, which kpcore/bake/file.py writes. It never changes.
##
## Its kernels are code, so it is only as safe as its source. Its form is checked all the same.

const Json := preload("../../files/json.gd")
const Port := preload("../port.gd")
const Result := preload("../../values/result.gd")
const MAGIC := "KPPLAN\r\n"
const VERSION := 4
const HEADER_BYTES := 48
const LARGEST_BODY := 1 << 30
## No zlib stream unpacks to more than this many times its size.
const MOST_INFLATION := 1032

const WORD := [0, (1 << 32) - 1]
const ENTRY := {
	"key": TYPE_STRING,
	"name": TYPE_STRING,
	"sizes": {"*": Json.COUNT},
	"needs": {"shared_bytes": WORD, "invocations": WORD},
}
const MANIFEST := {"request": {"*": TYPE_STRING}, "problems": {"*": TYPE_STRING}, "blobs": {}}
const DISPATCH := {
	"name": TYPE_STRING,
	"kernel": TYPE_STRING,
	"buffers": [TYPE_STRING],
	"groups": [[1, 65535]],
	"push": [WORD],
	"waits": TYPE_BOOL,
	"cost": [1, 1 << 53],
}
const PLAN := {
	"buffers": {"*": [1, 1 << 27]},
	"shared": [TYPE_STRING],
	"contents": [TYPE_ARRAY],
	"programs": {"*": [DISPATCH]},
	"ports":
	{"*": {"role": TYPE_STRING, "type": TYPE_STRING, "shape": [WORD], "places": [TYPE_ARRAY]}},
	"sizes": {"*": Json.COUNT},
}
## A port need not have these.
const PORT_DETAILS := {
	"pitch": WORD,
	"length": TYPE_STRING,
	"changes": TYPE_BOOL,
	"names": [TYPE_STRING],
	"repeats": TYPE_STRING,
	"bounds": TYPE_ARRAY,
}
const BOUNDS := [TYPE_STRING, TYPE_FLOAT, TYPE_FLOAT, TYPE_BOOL]
const KERNEL := {"parts": [TYPE_STRING], "patches": [WORD]}

## Why the file cannot be used, as the end of a sentence. It is empty if it can.
var problem := ""
## What the file was baked from.
var request := {}
## Why the plans of some names could not be baked.
var problems := {}
var manifest := {}
## In an export, the file that holds the blobs which several have. Whoever opens this one sets it.
var pool: RefCounted

var _body := PackedByteArray()
var _entries := []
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


static func damaged(part: String) -> Result:
	var message := 'The baked plan "%s" is missing or damaged. Run `kpcore bake`, and export again.'
	return Result.failure(message % part)


## The manifest's entries for the plans of a name: smaller ones first, and then faster ones.
func entries(name: String) -> Array:
	return _entries.filter(
		func(entry: Variant) -> bool:
			return (
				entry is Dictionary and str(entry.get("name")) == name and Json.fits(entry, ENTRY)
			)
	)


## Whether the plans of a name take named inputs, which form.gd describes.
func has_forms(name: String) -> bool:
	return "forms/" + name in _blobs


## It is empty if there is no such blob.
func blob(name: String) -> PackedByteArray:
	var place: Variant = _blobs.get(name)
	if place is String and pool:
		return pool.blob(place)
	if not (Json.fits(place, [Json.COUNT]) and place.size() == 2):
		return []
	var first := _start + int(place[0])
	return _body.slice(first, first + int(place[1]))


func json(name: String) -> Variant:
	return Json.parse(blob(name).get_string_from_utf8())


## Gives a plan as a [Dictionary]. JSON makes every number in it a float.
func plan(key: String) -> Result:
	var found: Variant = json("plan/" + key)
	return Result.of(found) if Json.fits(found, PLAN) and _holds_together(found) else damaged(key)


## The SPIR-V of a kernel, or nothing. kpcore/bake/plans.py explains how it is stored.
func kernel(name: String) -> PackedByteArray:
	var recipe: Variant = json(name)
	var spirv := PackedByteArray()
	if not Json.fits(recipe, KERNEL):
		return spirv
	for part: String in recipe.parts:
		spirv.append_array(blob(part))
	var patches := PackedInt64Array(recipe.patches)
	for index in range(0, patches.size() - 1, 2):
		if 4 * patches[index] + 4 > spirv.size():
			return []
		spirv.encode_u32(4 * patches[index], patches[index + 1])
	return spirv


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
	var found: Variant = Json.parse(_body.slice(4, _start).get_string_from_utf8())
	if not (Json.fits(found, MANIFEST) and found.get("plans") is Array):
		return "its manifest is wrong"
	manifest = found
	request = manifest.request
	problems = manifest.problems
	_entries = manifest.plans
	_blobs = manifest.blobs
	return ""


func _holds_together(found: Dictionary) -> bool:
	var sizes: Dictionary = found.buffers
	if not sizes.has_all(found.shared):
		return false
	for constant: Array in found.contents:
		if constant and constant[0] in found.shared:
			return false
		if constant.size() != 3 or not (constant[0] in sizes and constant[2] in _blobs):
			return false
		var room: float = sizes[constant[0]] - blob(constant[2]).size()
		if room < 0 or not Json.fits(constant[1], [0, room]):
			return false
	for program: Array in found.programs.values():
		for step: Dictionary in program:
			var is_bound: bool = step.kernel in _blobs and sizes.has_all(step.buffers)
			if not (is_bound and step.groups.size() == 3 and step.push.size() <= 32):
				return false
	return found.ports.values().all(_is_port.bind(sizes, found.shared))


static func _is_port(port: Dictionary, buffers: Dictionary, shared: Array) -> bool:
	for place: Array in port.places:
		if place.size() != 3 or place[0] not in buffers or not Json.fits(place.slice(1), [WORD]):
			return false
		if place[0] in shared and (port.role != "parameter" or "length" in port):
			return false
		if (place[0] in shared) != (port.places[0][0] in shared):
			return false
	for key: String in PORT_DETAILS:
		if key in port and not Json.fits(port[key], PORT_DETAILS[key]):
			return false
	var has_sound_bounds: bool = "bounds" not in port or types_of(port.bounds) == BOUNDS
	return port.type in Port.TYPE_BYTES and has_sound_bounds


static func types_of(values: Array) -> Array:
	return values.map(func(value: Variant) -> int: return typeof(value))
