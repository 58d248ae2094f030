@tool
extends RefCounted
## The safetensors container, with no Python. Any thread may use it.
##
## A tensor is [code]{dtype = "F32", shape = [2, 3], data = PackedByteArray}[/code]. A function that
## can fail returns a [String] that says why, worded to follow "it is damaged: ".

const Json := preload("json.gd")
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


## Returns [code]{metadata, tensors}[/code]. The tensors have no data unless [param with_data].
static func decode(content: PackedByteArray, with_data := true) -> Variant:
	var length := content.decode_s64(0) if content.size() > 8 else 0
	if length < 2 or length > content.size() - 8 or content[8] != ord("{"):
		return "it is cut short, or is another kind of file"
	if length > LARGEST_HEADER:
		return "its header is beyond the limit of %d MiB" % (LARGEST_HEADER >> 20)
	var header: Variant = Json.parse(content.slice(8, 8 + length).get_string_from_utf8())
	if header is not Dictionary:
		return "its header is not JSON"
	var metadata: Variant = header.get(METADATA, {})
	if not Json.fits(metadata, {"*": TYPE_STRING}):
		return "its metadata is not text"
	header.erase(METADATA)
	var start := 8 + length
	var flaw := _flaw(header, content.size() - start)
	if flaw:
		return flaw
	var tensors := {}
	for name: String in header:
		var entry: Dictionary = header[name]
		tensors[name] = {"dtype": entry.dtype, "shape": Array(PackedInt64Array(entry.shape))}
		if with_data:
			var span := PackedInt64Array(entry.data_offsets)
			tensors[name].data = content.slice(start + span[0], start + span[1])
	return {"metadata": metadata, "tensors": tensors}


static func encode(metadata: Dictionary, tensors: Dictionary) -> PackedByteArray:
	var header := {METADATA: metadata}
	var body := PackedByteArray()
	for name: String in tensors:
		var tensor: Dictionary = tensors[name]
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
