@tool
extends RefCounted
## What a [code]tokenizer.json[/code] describes, ready to run. It never changes, so any number of
## threads may use it at once.
##
## Text is split at added tokens, normalized, cut into words and then into tokens, and the template
## is put round them. The file's truncation and padding are left out, so that no text is lost.

const AddedTokens := preload("added_tokens.gd")
const BytePairs := preload("byte_pairs.gd")
const Decoder := preload("decoder.gd")
const Json := preload("../files/json.gd")
const Normalizer := preload("normalizer.gd")
const Pipeline := preload("pipeline.gd")
const PreTokenizer := preload("pre_tokenizer.gd")
const Result := preload("../values/result.gd")
const Section := preload("section.gd")
const Template := preload("template.gd")
const Unicode := preload("unicode.gd")
const Utf8Stream := preload("utf8_stream.gd")
const Vocabulary := preload("vocabulary.gd")
const WordPiece := preload("word_piece.gd")
const _MODELS := "WordPiece or byte-level BPE"

## One more than the highest id.
var size := 0
var template: Template

var _vocabulary: Vocabulary
var _normalizer: Normalizer
var _pre_tokenizer: PreTokenizer
# A WordPiece or a BytePairs.
var _model: RefCounted
var _decoder: Decoder
# Added tokens are looked for before normalizing, or after it.
var _raw_tokens := AddedTokens.new()
var _normalized_tokens := AddedTokens.new()
var _added_ids: Dictionary[String, int] = {}
var _added_texts: Dictionary[int, String] = {}
var _special: Dictionary[String, bool] = {}


## Gives a Pipeline. [param name] is what a failure calls the file.
static func read(content: PackedByteArray, name: String) -> Result:
	if content.slice(0, 23) == "version https://git-lfs".to_ascii_buffer():
		var pointer := "%s is a Git LFS pointer, not the file itself. Run `git lfs pull`." % name
		return Result.failure(pointer, ERR_FILE_UNRECOGNIZED)
	var fields: Variant = Json.parse(content.get_string_from_utf8())
	if fields is not Dictionary or fields.get("model") is not Dictionary:
		var fault := "is not JSON in UTF-8" if fields == null else 'has no "model" section'
		var message := "%s %s. Use the tokenizer.json that came with the model." % [name, fault]
		return Result.failure(message, ERR_FILE_UNRECOGNIZED)
	var problems: Array[Result] = []
	var pipeline := Pipeline.new()
	pipeline._read(Section.new("top level", fields, problems))
	return problems[0].prefixed(name) if problems else Result.of(pipeline)


## The ids of a text alone, without the template's.
func encode(text: String) -> PackedInt32Array:
	return _raw_tokens.encode(text, _encode_raw)


func with_template(ids: PackedInt32Array) -> PackedInt32Array:
	return template.before + ids + template.after


## Gives the text of some ids.
func decode(ids: PackedInt32Array, keeps_special: bool) -> Result:
	var bytes := PackedByteArray()
	var is_first := true
	for id in ids:
		if not has(id):
			var message := "The id %d is not in the vocabulary, which has ids from 0 to %d. %s"
			var cure := "Use the tokenizer that came with the model."
			return Result.failure(message % [id, size - 1, cure], ERR_INVALID_PARAMETER)
		if keeps_special or not is_special(id):
			bytes.append_array(bytes_of(id, is_first))
			is_first = false
	var stream := Utf8Stream.new()
	return Result.of(stream.add(bytes) + stream.finish())


func has(id: int) -> bool:
	return id in _added_texts or id in _vocabulary.tokens


## Whether it marks something, such as the end of a text, and is no text itself.
func is_special(id: int) -> bool:
	return _token(id) in _special


## The UTF-8 that a token adds to a text. It may begin or end inside a character.
func bytes_of(id: int, is_first: bool) -> PackedByteArray:
	return _decoder.bytes_of(_token(id), is_first)


## -1 if there is no such token.
func id_of(token: String) -> int:
	return _added_ids.get(token, _vocabulary.ids.get(token, -1))


func _token(id: int) -> String:
	return _added_texts.get(id, _vocabulary.tokens.get(id, ""))


func _read(file: Section) -> void:
	var model := file.section("model")
	var kind := _kind_of(model)
	if kind not in ["BPE", "WordPiece"]:
		model.refuse("a model of the kind %s" % Section.quoted(kind), _MODELS)
		return
	var unicode := Unicode.new()
	_normalizer = Normalizer.new(file, unicode)
	_pre_tokenizer = PreTokenizer.new(file, unicode)
	if kind == "BPE" and not _pre_tokenizer.is_byte_level:
		model.refuse("BPE over characters, as SentencePiece does", _MODELS)
	template = Template.new(file)
	_decoder = Decoder.new(file)
	_vocabulary = Vocabulary.new(model)
	if kind == "BPE":
		_model = BytePairs.new(model, _vocabulary)
	else:
		_model = WordPiece.new(model, _vocabulary)
	_read_added_tokens(file)
	_raw_tokens.compile(file, unicode)
	_normalized_tokens.compile(file, unicode)
	var ids := _vocabulary.tokens.keys() + _added_texts.keys() + Array(with_template([]))
	size = ids.max() + 1 if ids else 0


# Early files do not name it.
static func _kind_of(model: Section) -> String:
	if model.has("type"):
		return model.kind()
	if model.has("merges"):
		return "BPE"
	if model.has("max_input_chars_per_word"):
		return "WordPiece"
	return "WordLevel" if model.has("unk_token") else "Unigram"


# As in Hugging Face's library, new tokens are numbered in order, whatever ids the file gives them.
func _read_added_tokens(file: Section) -> void:
	var next_id := _vocabulary.ids.size()
	for entry in file.sections("added_tokens", []):
		var text := entry.text("content")
		if not text:
			continue
		var id := id_of(text)
		if id < 0:
			id = next_id
			next_id += 1
		_added_ids[text] = id
		if entry.flag("special"):
			_special[text] = true
		if entry.flag("normalized"):
			_added_texts[id] = _normalizer.normalize(text)
			_normalized_tokens.add(_added_texts[id], id, entry)
		else:
			_added_texts[id] = text
			_raw_tokens.add(text, id, entry)


func _encode_raw(text: String) -> PackedInt32Array:
	return _normalized_tokens.encode(_normalizer.normalize(text), _encode_normalized)


func _encode_normalized(text: String) -> PackedInt32Array:
	var ids := PackedInt32Array()
	for word in _pre_tokenizer.split(text):
		ids.append_array(_model.encode(word))
	return ids
