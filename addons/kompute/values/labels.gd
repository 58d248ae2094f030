@tool
extends RefCounted
## Class labels as numbers: integers as they are, and strings as indices into a list of them.

const Labels := preload("labels.gd")
const Result := preload("result.gd")
const KINDS := "Labels must be all integers or bools, or all strings."

var codes := PackedInt32Array()
## In the order of their first use. It is empty for integers.
var names := PackedStringArray()


## Gives Labels.
static func pack(given: Variant) -> Result:
	if typeof(given) < TYPE_ARRAY:
		var message := "The labels are of type %s. Pass an array with one label for each row."
		return Result.failure(message % type_string(typeof(given)))
	var labels := Labels.new()
	var problem := ""
	if given is PackedInt32Array:
		labels.codes = given
	elif not given.is_empty() and is_text(given[0]):
		problem = labels._add_strings(given)
	else:
		problem = labels._add_integers(given)
	return Result.failure(problem) if problem else Result.of(labels)


static func is_text(label: Variant) -> bool:
	return label is String or label is StringName


func _add_strings(given: Variant) -> String:
	var indices: Dictionary[String, int] = {}
	for label: Variant in given:
		if not is_text(label):
			return _wrong_type(label)
		codes.append(indices.get_or_add(String(label), indices.size()))
	names = indices.keys()
	return ""


func _add_integers(given: Variant) -> String:
	for label: Variant in given:
		# Whole floats count, because JSON gives every number as a float.
		if not (label is int or label is bool or label is float):
			return _wrong_type(label)
		codes.append(int(label))
		if float(codes[-1]) != float(label):
			var message := "Label %d is %s, which is not a 32-bit integer. %s"
			return message % [codes.size() - 1, label, KINDS]
	return ""


func _wrong_type(label: Variant) -> String:
	return "Label %d is of type %s. %s" % [codes.size(), type_string(typeof(label)), KINDS]
