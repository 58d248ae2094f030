@tool
extends RefCounted
## Turns a token back into the bytes of text that it adds.

const ByteLevel := preload("byte_level.gd")
const Section := preload("section.gd")
# BERT's tidying of text that was cut at punctuation. Each of these becomes its twin below.
const _UNTIDY := " .| ?| !| ,| ' | n't| 'm| do not| 's| 've| 're"
const _TIDY := ".|?|!|,|'|n't|'m| don't|'s|'ve|'re"

var _alphabet: ByteLevel
var _is_word_piece := false
var _prefix := ""
var _untidy := PackedStringArray()
var _tidy := _TIDY.split("|")


func _init(file: Section) -> void:
	var steps := file.steps("decoder", "decoders")
	for step in steps:
		match step.kind():
			"ByteLevel":
				_alphabet = ByteLevel.new()
			"WordPiece":
				_is_word_piece = true
				_prefix = step.text("prefix")
				_untidy = _UNTIDY.split("|") if step.flag("cleanup") else _untidy
			_:
				step.refuse_kind("the decoder ByteLevel or WordPiece")
	if steps.size() > 1:
		file.refuse("a Sequence of decoders", "the decoder ByteLevel or WordPiece")


func bytes_of(token: String, is_first: bool) -> PackedByteArray:
	if _alphabet:
		return _alphabet.bytes_of(token)
	if not is_first:
		var continues := _is_word_piece and token.begins_with(_prefix)
		token = token.trim_prefix(_prefix) if continues else " " + token
	for index in _untidy.size():
		token = token.replace(_untidy[index], _tidy[index])
	return token.to_utf8_buffer()
