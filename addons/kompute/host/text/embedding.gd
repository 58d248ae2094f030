@tool
extends RefCounted
## One call's texts, turned into vectors in batches of similar lengths. A worker runs it.

const LanguageModel := preload("language_model.gd")
const Pace := preload("../../executors/pace.gd")
const Result := preload("../../values/result.gd")
const Task := preload("task.gd")
## A batch of several texts has at most this many tokens, padding included, so that it is short.
const BATCH_TOKENS := 256

var _model: LanguageModel
var _device: String
var _pace: Pace


func _init(model: LanguageModel, device: String, pace: Pace) -> void:
	_model = model
	_device = device
	_pace = pace


## Gives the vectors, row after row.
func run(texts: PackedStringArray) -> Result:
	var found := _model.task("embed", _device, _pace)
	if found.failed:
		return found
	var task: Task = found.value
	var encoded: Array[PackedInt32Array] = []
	for text in texts:
		var ids := task.tokenizer.with_template(task.tokenizer.encode(text))
		if ids.is_empty():
			return Result.failure("Text %d is empty. Leave it out." % encoded.size())
		if ids.size() > task.max_length:
			return task.too_long("Text %d" % encoded.size(), ids.size())
		encoded.append(ids)
	var vectors: Dictionary[int, PackedFloat32Array] = {}
	for batch in _batches(encoded, task.per_call):
		found = task.embed(batch.map(func(index: int) -> PackedInt32Array: return encoded[index]))
		if found.failed:
			return found
		@warning_ignore("integer_division")
		var width: int = found.value.size() / batch.size()
		for row in batch.size():
			vectors[batch[row]] = found.value.slice(row * width, (row + 1) * width)
	var rows := PackedFloat32Array()
	for index in texts.size():
		rows.append_array(vectors[index])
	return Result.of(rows)


# The indices of each batch's texts, the longest first.
static func _batches(encoded: Array[PackedInt32Array], most: int) -> Array[Array]:
	var order := range(encoded.size())
	order.sort_custom(func(a: int, b: int) -> bool: return encoded[a].size() > encoded[b].size())
	var batches: Array[Array] = []
	var start := 0
	while start < order.size():
		@warning_ignore("integer_division")
		var count := clampi(BATCH_TOKENS / encoded[order[start]].size(), 1, most)
		batches.append(order.slice(start, start + count))
		start += count
	return batches
