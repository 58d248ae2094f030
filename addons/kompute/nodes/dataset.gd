@tool
@icon("../icons/dataset.svg")
class_name KomputeDataset
extends Resource
## Samples that a game collects as it runs, for a [KomputeNetwork] to train on.
##
## [codeblock]
## dataset.add([distance, health], "flee")
## network.train(dataset)
## dataset.add([distance, health], "fight")  # It joins the training that is running.
## dataset.save_file("user://guard.kpdata")
## [/codeblock]
## A row is an array of numbers or vectors, a packed array, a vector or a number. A target is a
## string label, the index of a class, or the numbers that the network should give.
## [br][br]
## The samples are never stored in a scene or a [code].tres[/code] file, which can hold code: use
## [method save_file]. It needs no Python. One thread at a time may use it.

const Samples := preload("../values/samples.gd")
# Loaded on first use, to keep it out of the game's start-up.
const _FILE := "res://addons/kompute/files/dataset_file.gd"

## The most samples that it holds. Training sets this much memory aside, and keeps to the value
## that it began with. Lowering it below [method size] is refused, except in a [member ring].
@export_range(1, 100_000, 1, "or_greater") var capacity := 10_000:
	set(value):
		if value < 1 or (value < size() and not ring):
			_refuse("A capacity of %d is too small. Give %d or more." % [value, maxi(size(), 1)])
			return
		capacity = value
		_drop_oldest()
## Whether a full data set drops its oldest sample for each new one, instead of refusing it.
@export var ring := false

# Oldest first. The first _dropped of the _stored samples are gone, and are cut off now and then.
var _rows := PackedFloat32Array()
var _targets := PackedFloat32Array()
var _stored := 0
var _dropped := 0
var _width := 0
var _target_width := 0
var _labels := PackedStringArray()
var _label_places: Dictionary[String, int] = {}
# With these two, a network in training tells what is new.
var _added := 0
var _generation := 0
var _last_error := ""


## Adds a sample. One that does not fit the others, or is not finite, is logged and left out.
func add(row: Variant, target: Variant) -> Error:
	return _append(Samples.pack_one(row, target))


## Adds a sample for each row, or none if any is refused. Rows in one flat array need a
## [param row_size], unless there are samples already.
func add_batch(rows: Variant, targets: Variant, row_size := 0) -> Error:
	return _append(Samples.pack(rows, targets, row_size if row_size > 0 else _width))


## The number of samples.
func size() -> int:
	return _stored - _dropped


## The row of a sample. Sample 0 is the oldest, and -1 is the newest.
func get_row(index: int) -> PackedFloat32Array:
	var place := _place(index)
	return _rows.slice(place * _width, (place + 1) * _width) if place >= 0 else PackedFloat32Array()


## The target of a sample: a [String] for a label, and a [PackedFloat32Array] otherwise.
func get_target(index: int) -> Variant:
	var place := _place(index)
	if _labels:
		return _labels[int(_targets[place])] if place >= 0 else ""
	if place < 0:
		return PackedFloat32Array()
	return _targets.slice(place * _target_width, (place + 1) * _target_width)


## The string labels, in the order in which they were first added.
func get_labels() -> PackedStringArray:
	return _labels.duplicate()


## The number of samples that have a string label.
func count_label(label: String) -> int:
	return _targets.slice(_dropped).count(_label_places[label]) if label in _label_places else 0


## Removes every sample and label. A network that is training on them is cancelled.
func clear() -> void:
	_replace(Samples.new())


## Writes a [code].kpdata[/code] file. A failure is logged, and leaves an earlier file as it was.
func save_file(path: String) -> Error:
	var written: Samples.Result = load(_FILE).write(path, _latest(size()))
	return _refuse(written.error, written.code) if written.failed else OK


## Replaces the samples, [member capacity] and [member ring] with a file's. It runs no code from
## the file, so it is safe for what players send. A failure is logged, and changes nothing.
func load_file(path: String) -> Error:
	var found: Samples.Result = load(_FILE).read(path)
	if found.failed:
		return _refuse(found.error, found.code)
	var samples: Samples = found.value
	_stored = _dropped
	capacity = samples.capacity
	ring = samples.ring
	_replace(samples)
	return OK


## The message of the latest failure.
func get_last_error() -> String:
	return _last_error


# A copy of the newest samples.
func _latest(count: int) -> Samples:
	var first := _stored - mini(count, size())
	var samples := Samples.new()
	samples.rows = _rows.slice(first * _width) if first else _rows.duplicate()
	samples.targets = _targets.slice(first * _target_width)
	samples.count = _stored - first
	samples.labels = _labels.duplicate()
	samples.capacity = capacity
	samples.ring = ring
	return samples


func _append(packed: Samples.Result) -> Error:
	var samples: Samples = packed.value
	var problem := packed.error if packed.failed else _misfit(samples)
	if problem:
		return _refuse(problem)
	_measure(samples)
	_rows.append_array(samples.rows)
	if samples.labels:
		var places := Array(samples.labels).map(_place_label)
		for target: float in samples.targets:
			_targets.append(places[int(target)])
	else:
		_targets.append_array(samples.targets)
	_stored += samples.count
	_added += samples.count
	_drop_oldest()
	emit_changed()
	return OK


func _misfit(samples: Samples) -> String:
	if not ring and size() + samples.count > capacity:
		return "It holds %d of %d samples. Raise capacity, or turn ring on." % [size(), capacity]
	if size() > 0 and samples.labels.is_empty() != _labels.is_empty():
		return "The targets must be all strings or all numbers. Give the kind that it holds."
	for part: String in ["rows", "targets"]:
		var values: PackedFloat32Array = samples.get(part)
		var width: int = values.size() / samples.count
		var earlier := _width if part == "rows" else _target_width
		if size() > 0 and width != earlier:
			var message := "The new %s have %d values, and the earlier ones %d. Give all the same."
			return message % [part, width, earlier]
		var index := Samples.Floats.find_beyond(values)
		if index >= 0:
			var message := "Value %d of the %s is %s. Give finite numbers within ±1e18."
			return message % [index, part, values[index]]
	return ""


func _place_label(label: String) -> int:
	if label not in _label_places:
		_label_places[label] = _labels.size()
		_labels.append(label)
	return _label_places[label]


func _drop_oldest() -> void:
	_dropped = maxi(_dropped, _stored - capacity)
	if _dropped * 2 > capacity:
		_rows = _rows.slice(_dropped * _width)
		_targets = _targets.slice(_dropped * _target_width)
		_stored -= _dropped
		_dropped = 0


func _replace(samples: Samples) -> void:
	_rows = samples.rows
	_targets = samples.targets
	_labels = []
	_label_places = {}
	for label: String in samples.labels:
		_place_label(label)
	_stored = samples.count
	_dropped = 0
	_measure(samples)
	_generation += 1
	emit_changed()


func _measure(samples: Samples) -> void:
	_width = samples.rows.size() / maxi(samples.count, 1)
	_target_width = samples.targets.size() / maxi(samples.count, 1)


func _place(index: int) -> int:
	if index >= -size() and index < size():
		return _dropped + posmod(index, size())
	_refuse("There is no sample %d among its %d. Check size()." % [index, size()])
	return -1


func _refuse(cause: String, code := ERR_INVALID_DATA) -> Error:
	var message := ("KomputeDataset %s" % resource_path).strip_edges() + ": " + cause
	# A call that fails in every frame is logged once.
	if message != _last_error:
		push_error(message)
	_last_error = message
	return code
