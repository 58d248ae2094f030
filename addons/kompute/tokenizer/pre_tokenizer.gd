@tool
extends RefCounted
## Cuts text into words. No token reaches from one word into the next.

const ByteLevel := preload("byte_level.gd")
const Section := preload("section.gd")
const Unicode := preload("unicode.gd")
const GPT2_WORDS := r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Files' patterns are written for Oniguruma, and Godot has PCRE2. These are the parts that mean the
# same to both. A group may not repeat, since that can take exponential time.
const _ESCAPE := r"\\[pP]\{[A-Za-z]+\}|\\[rntfsSd]|\\[^A-Za-z0-9]"
const _SET := r"\[\^?(?:%s|[^\\\[\]&]|&(?!&))++\]" % _ESCAPE
const _REPEAT := r"(?:[*+?][?+]?|\{\d+(?:,\d*)?\})?"
const _GROUPING := r"\((?:\?(?:i?:|[=!]))?|\)\??|\|"
const _ATOM := "(?:" + _ESCAPE + "|" + _SET + r"|[^\\\[(){|*+?^$])"
const _PORTABLE := r"\A(?:" + _ATOM + _REPEAT + "|" + _GROUPING + ")*+"

## Whether the words come out spelled as bytes.
var is_byte_level := false

# Each takes a piece of text, and gives the pieces that it makes of it.
var _steps: Array[Callable] = []
# What to write between brackets in the place of an escape.
var _classes := {r"\s": r"\p{White_Space}", r"\S": r"\P{White_Space}"}


func _init(file: Section, unicode: Unicode) -> void:
	_classes.merge(unicode.classes)
	for step in file.steps("pre_tokenizer", "pretokenizers"):
		match step.kind():
			"BertPreTokenizer":
				_add_cut(_with_class(r"[#]|[^\p{White_Space}#]+", "punctuation"), false)
			"Whitespace":
				_add_cut(_with_class(r"[#]+|[^\p{White_Space}#]+", "word"), false)
			"WhitespaceSplit":
				_add_cut(_compiled(r"\S+"), false)
			"Digits":
				var source := "[#]" if step.flag("individual_digits") else "[#]+"
				_add_cut(_with_class(source, "digit"), true)
			"Split":
				_add_split(step)
			"ByteLevel":
				_add_byte_level(step)
			_:
				step.refuse_kind("BertPreTokenizer, ByteLevel, Digits, Split or Whitespace")


func split(text: String) -> PackedStringArray:
	var pieces: PackedStringArray = [text]
	for step in _steps:
		var smaller := PackedStringArray()
		for piece in pieces:
			smaller.append_array(step.call(piece))
		pieces = smaller
	return pieces


func _add_split(step: Section) -> void:
	var given := step.section("pattern")
	var source := Unicode.escaped(given.text("String")) if given.has("String") else ""
	if not source:
		source = given.text("Regex")
		var known := RegEx.create_from_string(_PORTABLE).search(source)
		var rest := source.substr(known.get_end() if known else 0)
		if rest:
			step.refuse("a Split pattern with %s" % Section.quoted(rest), "a plainer pattern")
	var pattern := _compiled(source)
	if not pattern.is_valid():
		step.damaged("%s is not a regular expression" % Section.quoted(source))
	var behavior := step.text("behavior")
	var is_inverted := step.flag("invert")
	if behavior == "Isolated":
		_add_cut(pattern, true)
	elif behavior == "Removed":
		_add_cut(pattern, not is_inverted, is_inverted)
	else:
		step.refuse("the Split behavior %s" % Section.quoted(behavior), "Isolated or Removed")


func _add_byte_level(step: Section) -> void:
	if is_byte_level:
		step.refuse("a second ByteLevel pre_tokenizer", "one")
	is_byte_level = true
	if step.flag("add_prefix_space"):
		_steps.append(_with_space)
	if step.flag("use_regex", true):
		_add_cut(_compiled(GPT2_WORDS), true)
	_steps.append(_as_bytes.bind(ByteLevel.new()))


func _add_cut(pattern: RegEx, keeps_gaps: bool, keeps_matches := true) -> void:
	_steps.append(_cut.bind(pattern, keeps_gaps, keeps_matches))


func _with_class(source: String, name: String) -> RegEx:
	return RegEx.create_from_string(source.replace("#", _classes[name]))


# PCRE2's classes change with Godot's version, and its \s takes U+180E for a space.
func _compiled(source: String) -> RegEx:
	var parts: PackedStringArray = ["(*UCP)(*LF)"]
	var is_in_set := false
	for found in RegEx.create_from_string(r"(?s)\\p\{\w+\}|\\?.").search_all(source):
		var part := found.get_string()
		is_in_set = part == "[" or (is_in_set and part != "]")
		if part in _classes:
			part = _classes[part] if is_in_set else "[%s]" % _classes[part]
		parts.append(part)
	return RegEx.create_from_string("".join(parts), false)


static func _cut(
	text: String, pattern: RegEx, keeps_gaps: bool, keeps_matches: bool
) -> PackedStringArray:
	var pieces := PackedStringArray()
	var done := 0
	for found in pattern.search_all(text):
		if keeps_gaps and found.get_start() > done:
			pieces.append(text.substr(done, found.get_start() - done))
		done = found.get_end()
		if keeps_matches and done > found.get_start():
			pieces.append(found.get_string())
	if keeps_gaps and done < text.length():
		pieces.append(text.substr(done))
	return pieces


static func _with_space(text: String) -> PackedStringArray:
	return [text if text.begins_with(" ") else " " + text]


static func _as_bytes(text: String, alphabet: ByteLevel) -> PackedStringArray:
	return [alphabet.spell(text)]
