@tool
extends RefCounted
## Tidies text before it is cut into words: case, accents, spaces and control characters.

const Section := preload("section.gd")
const Unicode := preload("unicode.gd")

var _unicode: Unicode
# Each takes a text and gives one.
var _steps: Array[Callable] = []


func _init(file: Section, unicode: Unicode) -> void:
	_unicode = unicode
	for step in file.steps("normalizer", "normalizers"):
		match step.kind():
			"BertNormalizer":
				_add_bert(step)
			"NFC":
				_steps.append(unicode.compose)
			"NFD":
				_steps.append(unicode.decompose)
			"Lowercase":
				_steps.append(unicode.lowercase)
			"StripAccents":
				_add_replacement(unicode.classes.mark, "")
			_:
				step.refuse_kind("BertNormalizer, NFC, NFD, Lowercase or StripAccents")


func normalize(text: String) -> String:
	for step in _steps:
		text = step.call(text)
	return text


func _add_bert(step: Section) -> void:
	if step.flag("clean_text"):
		_add_replacement(_unicode.classes.control, "")
		_add_replacement(r"\p{White_Space}", " ")
	if step.flag("handle_chinese_chars"):
		_add_replacement(_unicode.classes.chinese, " $0 ")
	if step.flag("strip_accents", step.flag("lowercase")):
		_steps.append(_unicode.decompose)
		_add_replacement(_unicode.classes.accent, "")
	if step.flag("lowercase"):
		_steps.append(_unicode.lowercase)


func _add_replacement(characters: String, replacement: String) -> void:
	_steps.append(_replace.bind(RegEx.create_from_string("[%s]" % characters), replacement))


static func _replace(text: String, pattern: RegEx, replacement: String) -> String:
	return pattern.sub(text, replacement, true)
