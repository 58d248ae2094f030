@tool
extends RefCounted
## BERT's way to cut a word: the longest token that fits, again and again.

const Section := preload("section.gd")
const Vocabulary := preload("vocabulary.gd")

var _vocabulary: Vocabulary
var _unknown: int
# What a token starts with if it continues a word.
var _prefix: String
var _longest_word: float


func _init(model: Section, vocabulary: Vocabulary) -> void:
	_vocabulary = vocabulary
	_unknown = vocabulary.require(model.text("unk_token"), model)
	_prefix = model.text("continuing_subword_prefix")
	_longest_word = model.number("max_input_chars_per_word")


func encode(word: String) -> PackedInt32Array:
	if word.length() > _longest_word:
		return [_unknown]
	var ids := PackedInt32Array()
	var start := 0
	while start < word.length():
		var prefix := _prefix if start else ""
		var length := mini(word.length() - start, _vocabulary.longest)
		while length > 0 and prefix + word.substr(start, length) not in _vocabulary.ids:
			length -= 1
		if length == 0:
			return [_unknown]
		ids.append(_vocabulary.ids[prefix + word.substr(start, length)])
		start += length
	return ids
