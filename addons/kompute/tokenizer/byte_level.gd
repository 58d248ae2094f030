@tool
extends RefCounted
## GPT-2's way of writing bytes as visible characters, in which a space is "Ġ".

const Unicode := preload("unicode.gd")

var _codes := PackedInt32Array()
var _bytes: Dictionary[int, int] = {}


func _init() -> void:
	var spare := 256
	for byte in 256:
		var is_visible := (byte > 32 and byte < 127) or (byte > 160 and byte != 173)
		_codes.append(byte if is_visible else spare)
		_bytes[_codes[byte]] = byte
		spare += int(not is_visible)


## A character for each byte of the text's UTF-8.
func spell(text: String) -> String:
	var codes := PackedInt32Array()
	for byte in text.to_utf8_buffer():
		codes.append(_codes[byte])
	return Unicode.text_of(codes)


## The bytes that a token stands for. An added token may be plain text instead.
func bytes_of(token: String) -> PackedByteArray:
	var bytes := PackedByteArray()
	for code in Unicode.codes_of(token):
		if code not in _bytes:
			return token.to_utf8_buffer()
		bytes.append(_bytes[code])
	return bytes
