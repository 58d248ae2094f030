@tool
extends RefCounted
## Byte-pair encoding. A word starts as a token for each byte. Then the neighbours that come
## earliest in the file's list of merges become one token, until no pair is on the list.

const Heap := preload("heap.gd")
const Section := preload("section.gd")
const Vocabulary := preload("vocabulary.gd")
const NONE := -1

var _vocabulary: Vocabulary
# The place of each pair of ids in the list of merges, and for each place the id that it makes.
var _ranks: Dictionary[int, int] = {}
var _merged := PackedInt32Array()
var _unknown := NONE
var _fuses_unknown: bool
var _takes_whole_words: bool


func _init(model: Section, vocabulary: Vocabulary) -> void:
	_vocabulary = vocabulary
	for option: String in ["continuing_subword_prefix", "end_of_word_suffix"]:
		if model.text(option, ""):
			model.refuse("BPE with " + option, "plain byte-level BPE")
	if model.number("dropout", 0.0):
		model.refuse("BPE with dropout", "plain byte-level BPE")
	if model.flag("byte_fallback", false):
		model.refuse("BPE with byte_fallback", "plain byte-level BPE")
	if model.has("unk_token"):
		_unknown = vocabulary.ids.get(model.text("unk_token"), NONE)
	_fuses_unknown = model.flag("fuse_unk", false)
	_takes_whole_words = model.flag("ignore_merges", false)
	for merge: Variant in model.list("merges"):
		if model.has_problem():
			return
		_add_merge(merge, model)


func encode(word: String) -> PackedInt32Array:
	if _takes_whole_words and word in _vocabulary.ids:
		return [_vocabulary.ids[word]]
	var ids := _ids_of_bytes(word)
	var count := ids.size()
	# The tokens form a linked list. A merged pair lives on in the place of its left half.
	var before := PackedInt32Array(range(-1, count))
	var after := PackedInt32Array(range(1, count + 1))
	# Each candidate is a rank followed by the 32 bits of a place, so ties go to the leftmost.
	var candidates := Heap.new()
	for place in count - 1:
		_offer(candidates, ids, place, place + 1)
	while not candidates.is_empty():
		var best := candidates.pop()
		var left := best & 0xFFFFFFFF
		var right := after[left]
		if ids[left] == NONE or right == count or _rank(ids[left], ids[right]) != best >> 32:
			continue  # One of the two has been merged with another since.
		ids[left] = _merged[best >> 32]
		ids[right] = NONE
		after[left] = after[right]
		before[after[left]] = left
		if before[left] >= 0:
			_offer(candidates, ids, before[left], left)
		if after[left] < count:
			_offer(candidates, ids, left, after[left])
	var remaining := PackedInt32Array()
	for id in ids:
		if id != NONE:
			remaining.append(id)
	return remaining


func _add_merge(merge: Variant, model: Section) -> void:
	if merge is String and merge.begins_with("#version"):
		return
	var pair: Variant = Array(merge.split(" ")) if merge is String else merge
	if not (pair is Array and pair.size() == 2 and pair[0] is String and pair[1] is String):
		model.damaged("the merge %s is not a pair of tokens" % Section.quoted(merge))
		return
	var left := _vocabulary.require(pair[0], model)
	_ranks[left * Section.MOST_IDS + _vocabulary.require(pair[1], model)] = _merged.size()
	_merged.append(_vocabulary.require(pair[0] + pair[1], model))


func _ids_of_bytes(word: String) -> PackedInt32Array:
	var ids := PackedInt32Array()
	var was_known := true
	for byte in word:
		var id: int = _vocabulary.ids.get(byte, NONE)
		if id != NONE:
			ids.append(id)
		elif _unknown != NONE and (was_known or not _fuses_unknown):
			ids.append(_unknown)
		was_known = id != NONE
	return ids


func _rank(left: int, right: int) -> int:
	return _ranks.get(left * Section.MOST_IDS + right, NONE)


func _offer(candidates: Heap, ids: PackedInt32Array, left: int, right: int) -> void:
	var rank := _rank(ids[left], ids[right])
	if rank != NONE:
		candidates.push(rank << 32 | left)
