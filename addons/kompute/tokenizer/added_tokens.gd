@tool
extends RefCounted
## Finds tokens such as "[MASK]" or "<|endoftext|>", which are never cut up, in a text.

const Section := preload("section.gd")
const Unicode := preload("unicode.gd")

var _tokens: Dictionary[String, Token] = {}
var _pattern: RegEx
var _space := RegEx.create_from_string(r"\p{White_Space}")
var _word: RegEx


class Token:
	var id: int
	## Whether it counts only where it is no part of a longer word.
	var is_single_word: bool
	## Whether it swallows the spaces on that side.
	var strips_left: bool
	var strips_right: bool


func add(text: String, id: int, entry: Section) -> void:
	var token := Token.new()
	token.id = id
	token.is_single_word = entry.flag("single_word")
	token.strips_left = entry.flag("lstrip")
	token.strips_right = entry.flag("rstrip")
	if text:
		_tokens[text] = token


## Call it after the last [method add].
func compile(file: Section, unicode: Unicode) -> void:
	if _tokens.is_empty():
		return
	_word = RegEx.create_from_string("[%s]" % unicode.classes.word)
	# Of two that start at one place, the longer must come first, to win.
	var texts := _tokens.keys()
	texts.sort()
	texts.reverse()
	_pattern = RegEx.create_from_string("|".join(texts.map(Unicode.escaped)), false)
	if not _pattern.is_valid():
		file.refuse("%d added tokens" % texts.size(), "fewer")


## The ids of a text. [param encode_gap] gives those of each stretch between added tokens.
func encode(text: String, encode_gap: Callable) -> PackedInt32Array:
	var ids := PackedInt32Array()
	var done := 0
	for found: RegExMatch in _pattern.search_all(text) if _pattern else []:
		var token := _tokens[found.get_string()]
		var start := found.get_start()
		var end := found.get_end()
		if token.is_single_word and (_is(_word, text, start - 1) or _is(_word, text, end)):
			continue
		while token.strips_left and start > done and _is(_space, text, start - 1):
			start -= 1
		if token.strips_right:
			end = maxi(end, done)
			while _is(_space, text, end):
				end += 1
		if start > done:
			ids.append_array(encode_gap.call(text.substr(done, start - done)))
		ids.append(token.id)
		done = end
	if done < text.length():
		ids.append_array(encode_gap.call(text.substr(done)))
	return ids


static func _is(kind: RegEx, text: String, place: int) -> bool:
	return place >= 0 and place < text.length() and kind.search(text[place]) != null
