@tool
extends RefCounted
## The special tokens that a model expects around a text, such as "[CLS]" and "[SEP]".

const Section := preload("section.gd")

var before := PackedInt32Array()
var after := PackedInt32Array()


func _init(file: Section) -> void:
	for step in file.steps("post_processor", "processors"):
		match step.kind():
			"BertProcessing", "RobertaProcessing":
				_wrap(_id_in_pair(step, "cls"), _id_in_pair(step, "sep"))
			"TemplateProcessing":
				_add_template(step)
			"ByteLevel":
				pass  # It changes only where tokens are said to lie in the text.
			_:
				step.refuse_kind("TemplateProcessing, BertProcessing or RobertaProcessing")


func _wrap(first: PackedInt32Array, last: PackedInt32Array) -> void:
	before = first + before
	after += last


func _add_template(step: Section) -> void:
	var sides: Array[PackedInt32Array] = [PackedInt32Array()]
	for piece in step.sections("single"):
		if piece.has("Sequence"):
			sides.append(PackedInt32Array())
		else:
			var token := piece.section("SpecialToken").text("id")
			var entry := step.section("special_tokens").section(token)
			sides[-1].append_array(_ids(entry.list("ids"), step))
	if sides.size() == 2:
		_wrap(sides[0], sides[1])
	else:
		step.refuse("a template that holds the text %d times" % (sides.size() - 1), "a usual one")


static func _id_in_pair(step: Section, key: String) -> PackedInt32Array:
	var pair := step.list(key)
	return _ids([pair[1] if pair.size() == 2 else pair], step)


static func _ids(listed: Array, step: Section) -> PackedInt32Array:
	if listed.all(Section.is_id):
		return PackedInt32Array(listed)
	step.damaged("its post_processor has the ids %s" % Section.quoted(listed))
	return []
