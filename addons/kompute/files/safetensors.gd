@tool
extends RefCounted
## The safetensors container, with no Python. Any thread may use it.
##
## A tensor is [code]{dtype = "F32", shape = [2, 3], data = PackedByteArray}[/code]. A function that
## can fail returns a [String] that says why, worded to follow "it is damaged: ".

const METADATA := "__metadata__"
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
	var header: Variant = parse_json(content.slice(8, 8 + length).get_string_from_utf8())
	if header is not Dictionary:
		return "its header is not JSON"
	var metadata: Variant = header.get(METADATA, {})
	if metadata is not Dictionary or not metadata.values().all(_is_text):
		return "its metadata is not text"
	header.erase(METADATA)
	var start := 8 + length
	var tensors := {}
	for name: String in header:
		var entry: Variant = header[name]
		if not _is_sound(entry, content.size() - start):
			return "it is cut short, or the tensor %s is described wrongly" % name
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
	var text := to_json(header).to_utf8_buffer()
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


## Null if [param text] is not JSON. Unlike [method JSON.parse_string], it logs nothing.
static func parse_json(text: String) -> Variant:
	var json := JSON.new()
	return json.data if json.parse(text) == OK else null


## Unlike [method JSON.stringify], it escapes every control character as JSON requires.
static func to_json(value: Variant) -> String:
	var text := JSON.stringify(value, "", false, true)
	text = RegEx.create_from_string(r"(?<!\\)((?:\\\\)*)\\v").sub(text, "$1\u000b", true)
	for code in range(1, 32):
		text = text.replace(char(code), "\\u%04x" % code)
	return text


static func _is_sound(entry: Variant, room: int) -> bool:
	if entry is not Dictionary or str(entry.get("dtype")) not in ITEM_BYTES:
		return false
	var span: Variant = entry.get("data_offsets")
	if not (_are_sizes(entry.get("shape")) and _are_sizes(span) and span.size() == 2):
		return false
	var bytes := float(ITEM_BYTES[entry.dtype])
	for size: float in entry.shape:
		bytes *= size
	return span[1] <= room and span[1] - span[0] == bytes


static func _are_sizes(values: Variant) -> bool:
	return values is Array and values.all(_is_size)


static func _is_size(value: Variant) -> bool:
	return value is float and value >= 0.0 and value == floorf(value)


static func _is_text(value: Variant) -> bool:
	return value is String
