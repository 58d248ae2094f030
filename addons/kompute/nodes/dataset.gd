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
## A row is an array of numbers or vectors, a packed array, a vector or a number. It may also be a
## [Dictionary] of named numbers, vectors and strings, with null for a gap. A target is a string
## label, the index of a class, or the numbers that the network should give.
## [br][br]
## For what players keep or send, use [method save_file], since a [code].tres[/code] file can hold
## code. It needs no Python. One thread at a time may use it.

const Samples := preload("../values/samples.gd")
# Loaded on first use, to keep it out of the game's start-up.
const _FILE := "res://addons/kompute/files/dataset_file.gd"

## The most samples that it holds. Training keeps to the value that it began with. Lowering it
## below [method size] is refused, except in a [member ring].
@export_range(1, 100_000, 1, "or_greater") var capacity := 10_000:
	set(value):
		if value < 1 or (value < size() and not ring):
			_refuse("A capacity of %d is too small. Give %d or more." % [value, maxi(size(), 1)])
			return
		capacity = value
		_drop_oldest()
## Whether a full data set drops its oldest sample for each new one, instead of refusing it.
@export var ring := false
## The samples, as the bytes of a [code].kpdata[/code] file. It is empty if there are none.
@export_storage var content: PackedByteArray:
	get:
		return load(_FILE).pack(_latest(size())) if size() else PackedByteArray()
	set(value):
		if value != content:
			_take(load(_FILE).unpack(value, "Its content") if value else null)

# Oldest first. The first _dropped are gone, and are cut off now and then.
var _samples := Samples.new()
var _dropped := 0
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
	var width := row_size if row_size > 0 or not size() else _samples.rows.width
	return _append(Samples.pack(rows, targets, width))


## The number of samples.
func size() -> int:
	return _samples.count - _dropped


## The numbers of a sample's row. Sample 0 is the oldest, and -1 is the newest.
func get_row(index: int) -> PackedFloat32Array:
	var place := _place(index, false)
	return _samples.rows.slice(place, place + 1).floats() if place >= 0 else PackedFloat32Array()


## A row that was added as a [Dictionary]. Numbers come back as floats, and two to four of them in
## one column as a vector.
func get_named_row(index: int) -> Dictionary:
	var place := _place(index, true)
	var row: Dictionary = _samples.rows.given[place].duplicate(true) if place >= 0 else {}
	for name: String in row:
		if row[name] is PackedFloat64Array:
			row[name] = Samples.Numbers.as_value(row[name])
	return row


## The target of a sample: a [String] for a label, and a [PackedFloat32Array] otherwise.
func get_target(index: int) -> Variant:
	var place := _place(index, _samples.rows.columns != null)
	if _samples.labels:
		return _samples.labels[int(_samples.targets[place])] if place >= 0 else ""
	return _samples.slice(place, place + 1).targets if place >= 0 else PackedFloat32Array()


## The string labels, in the order in which they were first added.
func get_labels() -> PackedStringArray:
	return _samples.labels.duplicate()


## The number of samples that have a string label.
func count_label(label: String) -> int:
	var place := _samples.place_of(label)
	return _samples.targets.slice(_dropped).count(place) if place >= 0 else 0


## Removes every sample and label. A network that is training on them is cancelled.
func clear() -> void:
	_take(null)


## Writes a [code].kpdata[/code] file. A failure is logged, and leaves an earlier file as it was.
func save_file(path: String) -> Error:
	var written: Samples.Result = load(_FILE).write(path, _latest(size()))
	return _refuse(written.error, written.code) if written.failed else OK


## Replaces the samples, [member capacity] and [member ring] with a file's. It runs no code from
## the file, so it is safe for what players send. A failure is logged, and changes nothing.
func load_file(path: String) -> Error:
	return _take(load(_FILE).read(path, self))


## The message of the latest failure.
func get_last_error() -> String:
	return _last_error


# A copy of the newest samples.
func _latest(count: int) -> Samples:
	var samples := _samples.slice(_samples.count - mini(count, size()))
	samples.capacity = capacity
	samples.ring = ring
	return samples


func _append(packed: Samples.Result) -> Error:
	var samples: Samples = packed.value
	var problem := packed.error if packed.failed else _misfit(samples)
	problem = problem if problem else _samples.append(samples)
	if problem:
		return _refuse(problem)
	_added += samples.count
	_drop_oldest()
	emit_changed()
	return OK


func _misfit(samples: Samples) -> String:
	if not ring and size() + samples.count > capacity:
		return "It holds %d of %d samples. Raise capacity, or turn ring on." % [size(), capacity]
	if size() > 0 and samples.labels.is_empty() != _samples.labels.is_empty():
		return "The targets must be all strings or all numbers. Give the kind that it holds."
	var parts := {"rows": [] if samples.rows.columns else samples.rows.floats() as Variant}
	parts.targets = samples.targets
	for part: String in parts:
		var index := Samples.Floats.find_beyond(parts[part])
		if index >= 0:
			var message := "Value %d of the %s is %s. Give finite numbers within ±1e18."
			return message % [index, part, parts[part][index]]
	return ""


func _drop_oldest() -> void:
	_dropped = maxi(_dropped, _samples.count - capacity)
	if _dropped * 2 > capacity:
		_samples = _samples.slice(_dropped)
		_dropped = 0


# Replaces its samples with those that were found, or with none.
func _take(found: Samples.Result) -> Error:
	if found and found.failed:
		return _refuse(found.error, found.code)
	_samples = Samples.new()
	_dropped = 0
	if found:
		capacity = found.value.capacity
		ring = found.value.ring
		_samples = found.value
	_generation += 1
	emit_changed()
	return OK


func _place(index: int, is_named: bool) -> int:
	if index < -size() or index >= size():
		_refuse("There is no sample %d among its %d. Check size()." % [index, size()])
	elif is_named != (_samples.rows.columns != null):
		_refuse(
			(
				"Its rows have %s."
				% ["names. Use get_named_row", "no names. Use get_row"][int(is_named)]
			)
		)
	else:
		return _dropped + posmod(index, size())
	return -1


func _refuse(cause: String, code := ERR_INVALID_DATA) -> Error:
	var message := ("KomputeDataset %s" % resource_path).strip_edges() + ": " + cause
	# A call that fails in every frame is logged once.
	if message != _last_error:
		push_error(message)
	_last_error = message
	return code
