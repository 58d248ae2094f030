@tool
extends RefCounted
## The tokens of a tokenizer's model, and their ids.

const Section := preload("section.gd")

var ids: Dictionary[String, int] = {}
var tokens: Dictionary[int, String] = {}
## The number of characters in the longest token.
var longest := 0


func _init(model: Section) -> void:
	var listed := model.table("vocab")
	for token: String in listed:
		if not Section.is_id(listed[token]):
			var quotes := [Section.quoted(token), Section.quoted(listed[token])]
			model.damaged("the token %s has the id %s" % quotes)
			return
		var id := int(listed[token])
		ids[token] = id
		tokens[id] = token
		longest = maxi(longest, token.length())


## The id of a token that [param model] names, and which must therefore be there.
func require(token: String, model: Section) -> int:
	if token not in ids:
		model.damaged("its vocabulary lacks %s" % Section.quoted(token))
	return ids.get(token, 0)
