@tool
extends RefCounted
## Turns class labels into integers, so that Python never has to read them one by one.

const KINDS := "Labels must be all integers or bools, or all strings."


## Returns [code][integers, null][/code] or [code][indices, strings][/code], or a [String] that says
## what is wrong.
static func pack(labels: Variant) -> Variant:
	if labels is PackedInt32Array or labels is PackedByteArray:
		return [labels, null]
	if typeof(labels) < TYPE_ARRAY:
		var found := type_string(typeof(labels))
		return "The labels are of type %s. Pass an array with one label for each row." % found
	if not labels.is_empty() and _is_text(labels[0]):
		return _pack_strings(labels)
	return _pack_integers(labels)


static func _pack_strings(labels: Variant) -> Variant:
	var indices := PackedInt32Array()
	var names: Dictionary[String, int] = {}
	for label: Variant in labels:
		if not _is_text(label):
			return _wrong_type(indices.size(), label)
		indices.append(names.get_or_add(String(label), names.size()))
	return [indices, PackedStringArray(names.keys())]


static func _pack_integers(labels: Variant) -> Variant:
	var integers := PackedInt32Array()
	for label: Variant in labels:
		# Whole floats count, because JSON gives every number as a float.
		if not (label is int or label is bool or label is float):
			return _wrong_type(integers.size(), label)
		integers.append(int(label))
		if float(integers[-1]) != float(label):
			return (
				"Label %d is %s, which is not a 32-bit integer. %s"
				% [integers.size() - 1, label, KINDS]
			)
	return [integers, null]


static func _is_text(label: Variant) -> bool:
	return label is String or label is StringName


static func _wrong_type(index: int, label: Variant) -> String:
	return "Label %d is of type %s. %s" % [index, type_string(typeof(label)), KINDS]
