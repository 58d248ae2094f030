@tool
extends RefCounted
## Changes of case and normal forms, and classes of characters, as Hugging Face's tokenizers has
## them. Godot's own need data that an exported game may lack. tools/unicode_tables.py writes ours.

const TABLES := "res://addons/kompute/tokenizer/unicode.json"
const CODE_BITS := 21
# A Hangul syllable is a lead, a vowel and perhaps a tail, and its code is worked out from theirs.
const SYLLABLE := 0xAC00
const LEAD := 0x1100
const VOWEL := 0x1161
const NO_TAIL := 0x11A7
const LEADS := 19
const VOWELS := 21
const TAILS := 28
const SYLLABLES := LEADS * VOWELS * TAILS

## By name, what goes between the brackets of a regular expression.
var classes: Dictionary

var _lowercase: Dictionary[int, PackedInt32Array] = {}
var _decompositions: Dictionary[int, PackedInt32Array] = {}
var _combining_classes: Dictionary[int, int] = {}
# A key is the first character's code, followed by the bits of the second's.
var _compositions: Dictionary[int, int] = {}


func _init() -> void:
	var tables: Dictionary = JSON.parse_string(FileAccess.get_file_as_string(TABLES))
	classes = tables.classes
	for row: PackedInt32Array in tables.lowercase:
		_lowercase[row[0]] = row.slice(1)
	for row: PackedInt32Array in tables.decompositions:
		_decompositions[row[0]] = row.slice(1)
	for row: PackedInt32Array in tables.combining_classes:
		_combining_classes[row[0]] = row[1]
	for row: PackedInt32Array in tables.compositions:
		_compositions[row[0] << CODE_BITS | row[1]] = row[2]


static func codes_of(text: String) -> PackedInt32Array:
	return text.to_utf32_buffer().to_int32_array()


static func text_of(codes: PackedInt32Array) -> String:
	# Godot would drop a U+FEFF at the very start.
	return (PackedInt32Array([32]) + codes).to_byte_array().get_string_from_utf32().substr(1)


## A regular expression that matches [param text] and nothing else.
static func escaped(text: String) -> String:
	var parts := PackedStringArray()
	for code in codes_of(text):
		parts.append("\\x{%x}" % code)
	return "".join(parts)


func lowercase(text: String) -> String:
	if _is_ascii(text):
		return text.to_lower()
	var lower := PackedInt32Array()
	for code in codes_of(text):
		if code in _lowercase:
			lower.append_array(_lowercase[code])
		else:
			lower.append(code)
	return text_of(lower)


## Normal form D, in which each accent is a character of its own.
func decompose(text: String) -> String:
	return text if _is_ascii(text) else text_of(_decomposed(text))


## Normal form C, in which accents are joined to their letters where Unicode has such a character.
func compose(text: String) -> String:
	if _is_ascii(text):
		return text
	var composed := PackedInt32Array()
	# The place of the latest character that is no mark, and the class of the latest one kept.
	var starter := -1
	var previous := 0
	for code in _decomposed(text):
		var own: int = _combining_classes.get(code, 0)
		if starter >= 0 and (previous < own or starter == composed.size() - 1):
			var joined := _joined(composed[starter], code)
			if joined:
				composed[starter] = joined
				continue
		if own == 0:
			starter = composed.size()
		previous = own
		composed.append(code)
	return text_of(composed)


static func _is_ascii(text: String) -> bool:
	return text.to_utf8_buffer().size() == text.length()


func _decomposed(text: String) -> PackedInt32Array:
	var codes := PackedInt32Array()
	for code in codes_of(text):
		if code in _decompositions:
			codes.append_array(_decompositions[code])
		elif code >= SYLLABLE and code < SYLLABLE + SYLLABLES:
			@warning_ignore_start("integer_division")
			codes.append(LEAD + (code - SYLLABLE) / (VOWELS * TAILS))
			codes.append(VOWEL + (code - SYLLABLE) / TAILS % VOWELS)
			@warning_ignore_restore("integer_division")
			if (code - SYLLABLE) % TAILS:
				codes.append(NO_TAIL + (code - SYLLABLE) % TAILS)
		else:
			codes.append(code)
	var start := 0
	for index in codes.size() + 1:
		if index == codes.size() or codes[index] not in _combining_classes:
			if index - start > 1:
				_sort_marks(codes, start, index)
			start = index + 1
	return codes


# By class. Each key holds the mark's place as well, so marks of one class keep their order.
func _sort_marks(codes: PackedInt32Array, start: int, end: int) -> void:
	var keys := PackedInt64Array()
	for index in range(start, end):
		keys.append((_combining_classes[codes[index]] << 32 | index) << CODE_BITS | codes[index])
	keys.sort()
	for index in keys.size():
		codes[start + index] = keys[index] & ((1 << CODE_BITS) - 1)


# The one character that stands for two, or 0.
func _joined(first: int, second: int) -> int:
	if first >= LEAD and first < LEAD + LEADS and second >= VOWEL and second < VOWEL + VOWELS:
		return SYLLABLE + ((first - LEAD) * VOWELS + second - VOWEL) * TAILS
	if first >= SYLLABLE and first < SYLLABLE + SYLLABLES and (first - SYLLABLE) % TAILS == 0:
		return first + second - NO_TAIL if second > NO_TAIL and second < NO_TAIL + TAILS else 0
	return _compositions.get(first << CODE_BITS | second, 0)
