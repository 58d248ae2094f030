@tool
extends RefCounted
## The safetensors container, with no Python. Any thread may use it.

const Json := preload("json.gd")
const Result := preload("../values/result.gd")
const METADATA := "__metadata__"
## Parsing takes many times its size in memory.
const LARGEST_HEADER := 32 << 20
const MOST_AXES := 64
const ENTRY := {"dtype": TYPE_STRING, "shape": [Json.COUNT], "data_offsets": [Json.COUNT]}
const ITEM_BYTES: Dictionary[String, int] = {
	"BOOL": 1,
	"U8": 1,
	"I8": 1,
	"U16": 2,
	"I16": 2,
	"F16": 2,
	"U32": 4,
	"I32": 4,
	"F32": 4,
	"U64": 8,
	"I64": 8,
	"F64": 8,
}


## It never changes, so models and threads can share one.
class Tensor:
	var shape: Array
	var data: PackedByteArray
	var dtype: String

	func _init(lengths: Array, bytes: PackedByteArray, type := "F32") -> void:
		shape = Array(PackedInt64Array(lengths))
		data = bytes
		dtype = type


class Contents:
	var metadata: Dictionary
	var tensors: Dictionary[String, Tensor] = {}
	## The metadata that is JSON, parsed.
	var descriptions := {}


## Gives Contents, whose tensors have no data unless [param with_data]. A failure's message is
## worded to follow "it is damaged: ".
static func decode(content: PackedByteArray, with_data := true) -> Result:
	var length := content.decode_s64(0) if content.size() > 8 else 0
	if length < 2 or length > content.size() - 8 or content[8] != ord("{"):
		return Result.failure("it is cut short, or is another kind of file")
	if length > LARGEST_HEADER:
		return Result.failure("its header is beyond the limit of %d MiB" % (LARGEST_HEADER >> 20))
	var header: Variant = Json.parse(content.slice(8, 8 + length).get_string_from_utf8())
	if header is not Dictionary:
		return Result.failure("its header is not JSON")
	var metadata: Variant = header.get(METADATA, {})
	if not Json.fits(metadata, {"*": TYPE_STRING}):
		return Result.failure("its metadata is not text")
	header.erase(METADATA)
	var start := 8 + length
	var flaw := _flaw(header, content.size() - start)
	if flaw:
		return Result.failure(flaw)
	var contents := Contents.new()
	contents.metadata = metadata
	for name: String in header:
		var entry: Dictionary = header[name]
		var span := PackedInt64Array(entry.data_offsets if with_data else [0, 0])
		var data := content.slice(start + span[0], start + span[1])
		contents.tensors[name] = Tensor.new(entry.shape, data, entry.dtype)
	return Result.of(contents)


static func encode(metadata: Dictionary, tensors: Dictionary) -> PackedByteArray:
	var header := {METADATA: metadata}
	var body := PackedByteArray()
	for name: String in tensors:
		var tensor: Tensor = tensors[name]
		var span := [body.size(), body.size() + tensor.data.size()]
		header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": span}
		body.append_array(tensor.data)
	var text := Json.stringify(header).to_utf8_buffer()
	text.append_array(" ".repeat(posmod(-text.size(), 8)).to_utf8_buffer())
	return PackedInt64Array([text.size()]).to_byte_array() + text + body


## The checksum of docs/formats.md: [param description], then each tensor's name and data.
static func digest(description: String, tensors: Dictionary) -> String:
	var names := PackedStringArray(tensors.keys())
	names.sort()
	var pieces := [description.to_utf8_buffer()]
	for name in names:
		pieces.append_array([name.to_utf8_buffer(), tensors[name].data])
	var context := HashingContext.new()
	context.start(HashingContext.HASH_SHA256)
	for piece: PackedByteArray in pieces:
		if piece:
			context.update(piece)
	return context.finish().hex_encode()


# The tensors must fill the room exactly. If they could share bytes, a small file could fill memory.
static func _flaw(entries: Dictionary, room: int) -> String:
	var ends: Dictionary[int, int] = {}
	var total := 0
	for name: String in entries:
		if not _is_sound(entries[name], room):
			return "it is cut short, or the tensor %s is described wrongly" % name.left(80)
		var span := PackedInt64Array(entries[name].data_offsets)
		ends[span[0]] = maxi(span[1], ends.get(span[0], 0))
		total += span[1] - span[0]
	var reached := 0
	while ends.get(reached, 0) > reached:
		reached = ends[reached]
	return "" if reached == room and total == room else "its tensors overlap, or leave bytes over"


static func _is_sound(entry: Variant, room: int) -> bool:
	if not (Json.fits(entry, ENTRY) and entry.dtype in ITEM_BYTES):
		return false
	var span: Array = entry.data_offsets
	if span.size() != 2 or entry.shape.size() > MOST_AXES:
		return false
	var bytes := float(ITEM_BYTES[entry.dtype])
	for size: float in entry.shape:
		bytes *= size
	return span[1] <= room and span[1] - span[0] == bytes
