@tool
extends RefCounted
## Checks a network's samples, and lays them out as records. A [String] result says what is wrong.

const Floats := preload("floats.gd")
const Run := preload("network_run.gd")


## The model's labels with the samples' new ones.
static func labels(known: PackedStringArray, samples: Dictionary, outputs: int) -> Variant:
	var listed := known.duplicate()
	var places := _places(known)
	for label: String in samples.labels:
		if label not in places:
			listed.append(label)
	var room := maxi(outputs, 2)
	if listed.size() <= room:
		return listed
	return (
		'The label "%s" is one too many: the model has room for %d, ' % [listed[room], room]
		+ "and knows %s. Give its last layer more units." % [listed.slice(0, room)]
	)


## The loss that [code]"auto"[/code] stands for.
static func usual_loss(samples: Dictionary, outputs: int) -> String:
	if outputs == 1:
		return "bce" if samples.labels else "mse"
	return "cross_entropy" if samples.targets.size() == samples.count else "mse"


## Each row followed by its target. It adds any new labels to the run's model.
@warning_ignore("integer_division")
static func records(run: Run, samples: Dictionary) -> Variant:
	var facts := run.facts
	var width := Floats.count(facts.input_shape)
	var outputs := Floats.count(facts.output_shape)
	var target_width: int = facts.target_width
	if samples.rows.size() != width * samples.count:
		var message := "A row has %d values, but the model's input_shape is %s. Make them agree."
		return message % [samples.rows.size() / samples.count, PackedInt32Array(facts.input_shape)]
	if samples.targets.size() != target_width * samples.count:
		var message := 'The targets have %d values each, but the model gives %d, so "%s" takes %d.'
		return message % [samples.targets.size() / samples.count, outputs, run.loss, target_width]
	var known: Variant = labels(run.start.labels, samples, outputs)
	if known is String:
		return known
	var targets: PackedFloat32Array = samples.targets.duplicate()
	var by_label := _places(known)
	var places := Array(samples.labels).map(func(label: String) -> int: return by_label[label])
	for index in targets.size() if places else 0:
		targets[index] = places[int(targets[index])]
	var problem := check_rows(samples.rows, width, facts.index_limit)
	problem = problem if problem else _check_targets(targets, target_width, run.loss, outputs)
	if problem:
		return problem
	run.start = run.start.changed({}, known)
	var parts := [
		[samples.rows.to_byte_array(), width, 0], [targets.to_byte_array(), target_width, width]
	]
	return Floats.joined(parts, width + target_width)


## Unless [param index_limit] is 0, the rows hold indices into an embedding of that many entries.
static func check_rows(rows: PackedFloat32Array, width: int, index_limit: int) -> String:
	if index_limit:
		return _check_indices(rows, width, index_limit, "index", "The embedding")
	return Floats.check(rows, width, "value")


## The mean and the reciprocal spread, for tensors of a shape that broadcasts over a batch.
@warning_ignore("integer_division")
static func statistics(
	rows: PackedFloat32Array, width: int, shape: Array
) -> Array[PackedFloat32Array]:
	var count := Floats.count(shape)
	var run_length := width / count
	var means := PackedFloat32Array()
	var scales := PackedFloat32Array()
	var bytes := rows.to_byte_array()
	for feature in count:
		var values := (
			Floats.columns(bytes, width, feature * run_length, run_length).to_float32_array()
		)
		var mean := 0.0
		var variance := 0.0
		for value in values:
			mean += value
		mean /= values.size()
		for value in values:
			variance += (value - mean) * (value - mean)
		var spread := sqrt(variance / values.size())
		means.append(mean)
		# A feature that never varied keeps its units.
		scales.append(1.0 / spread if spread > 1e-7 * absf(mean) + 1e-30 else 1.0)
	return [means, scales]


static func _places(listed: PackedStringArray) -> Dictionary:
	var places := {}
	for index in listed.size():
		places.get_or_add(listed[index], index)
	return places


@warning_ignore("integer_division")
static func _check_targets(
	targets: PackedFloat32Array, width: int, loss: String, outputs: int
) -> String:
	if loss == "cross_entropy":
		return _check_indices(targets, 1, outputs, "label", "The model's output")
	for index in targets.size() if loss == "bce" else 0:
		if targets[index] < 0.0 or targets[index] > 1.0:
			return 'Row %d has label %s. "bce" takes 0 to 1.' % [index / width, targets[index]]
	return Floats.check(targets, width, "target")


@warning_ignore("integer_division")
static func _check_indices(
	values: PackedFloat32Array, width: int, count: int, noun: String, owner: String
) -> String:
	for index in values.size():
		var value := values[index]
		if not (value >= 0.0 and value < count and value == floorf(value)):
			var spelt := "NaN" if is_nan(value) else String.num(value).trim_suffix(".0")
			return (
				"Row %d has %s %s. %s has %d entries, " % [index / width, noun, spelt, owner, count]
				+ "so use whole numbers from 0 to %d." % (count - 1)
			)
	return ""
