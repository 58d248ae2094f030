@tool
extends RefCounted
## Turns bytes into text as they arrive, and holds back a character until it is whole.
##
## A model may write bytes that are not UTF-8. They become U+FFFD, where Godot would log errors.

const Unicode := preload("unicode.gd")
const REPLACEMENT := 0xFFFD

# The character under way: its bits so far, how many bytes it lacks, and the range of the next.
var _code := 0
var _missing := 0
var _lowest := 0
var _highest := 0


## The characters that these bytes complete, less any U+0000, which a String cannot hold.
func add(bytes: PackedByteArray) -> String:
	var codes := PackedInt32Array()
	for byte in bytes:
		if _missing and (byte < _lowest or byte > _highest):
			codes.append(REPLACEMENT)
			_missing = 0
		if _missing:
			_continue(byte)
		else:
			_begin(byte)
		if not _missing and _code:
			codes.append(_code)
	return Unicode.text_of(codes)


## What stands for a character that was left unfinished, or "".
func finish() -> String:
	return char(REPLACEMENT) if _missing else ""


func _begin(byte: int) -> void:
	if byte < 0xC2 or byte > 0xF4:
		_code = byte if byte < 0x80 else REPLACEMENT
		return
	_missing = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
	_code = byte & (0x3F >> _missing)
	# These rule out needlessly long forms, surrogates and codes beyond Unicode.
	_lowest = 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else 0x80
	_highest = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else 0xBF


func _continue(byte: int) -> void:
	_code = _code << 6 | byte & 0x3F
	_missing -= 1
	_lowest = 0x80
	_highest = 0xBF
