@tool
extends RefCounted
## Brings a network's samples to its training plan. Only the training's thread uses it.

const Batch := preload("../../executors/batch.gd")
const Port := preload("../../executors/port.gd")
const Result := preload("../../values/result.gd")
const Samples := preload("../../values/samples.gd")
const NO_ROOM := (
	"Training has room for %d samples, and these do not fit. Train again with a larger capacity, "
	+ "or with ring on."
)

## The model's, and then those that the samples have brought.
var labels: PackedStringArray
var capacity: int
## Whether it keeps the samples that it has sent, so that another device can take the training over.
var keeps_samples := false

var _is_ring: bool
var _input: Port
var _outputs: int
var _added := 0
# The samples that may have to be sent, by how many came before them.
var _chunks: Dictionary[int, Samples] = {}
var _sent := 0


## [param input] is the port for rows, and [param outputs] counts what the model gives for one.
func _init(first: Samples, known: PackedStringArray, input: Port, outputs: int) -> void:
	labels = known
	capacity = maxi(first.capacity, first.count)
	_is_ring = first.ring
	_input = input
	_outputs = outputs


## How many samples it holds.
func size() -> int:
	return mini(_added, capacity)


## Takes in more samples, or none if any is refused. [param ports] are the training plan's, and are
## left out only for the first samples, which their session checks.
@warning_ignore("integer_division")
func add(samples: Samples, ports: Dictionary = {}) -> Result:
	if samples.rows.size() != _input.width * samples.count:
		var message := "A row has %d values, but the model's input_shape is %s. Make them agree."
		return Result.failure(
			message % [samples.rows.size() / samples.count, _input.shape.slice(1)]
		)
	if not _is_ring and _added + samples.count > capacity:
		return Result.failure(NO_ROOM % capacity)
	var known := with_labels(labels, samples.labels)
	var room := maxi(_outputs, 2)
	if known.size() > room:
		var message := 'The label "%s" is one too many: the model has room for %d, and knows %s. '
		var cure := "Give its last layer more units."
		return Result.failure(message % [known[room], room, known.slice(0, room)] + cure)
	_relabel(samples, known)
	var problem := ""
	if ports:
		problem = ports.x.problem_with(samples.rows, _input.width)
		if not problem:
			problem = ports.targets.problem_with(samples.targets, ports.targets.width)
	if not problem:
		labels = known
		_chunks[_added] = samples
		_added += samples.count
	return Result.unless(problem)


## Has a batch write what is new. It returns whether there is any.
@warning_ignore("integer_division")
func send(batch: Batch) -> bool:
	if _sent == _added:
		return false
	for start: int in _chunks.keys():
		var samples := _chunks[start]
		var done := clampi(maxi(_sent, _added - capacity) - start, 0, samples.count)
		while done < samples.count:
			var slot := (start + done) % capacity
			var end := mini(samples.count, done + capacity - slot)
			batch.write("x", _rows_of(samples.rows, samples.count, done, end), slot)
			batch.write("targets", _rows_of(samples.targets, samples.count, done, end), slot)
			done = end
		if not keeps_samples or start + samples.count <= _added - capacity:
			_chunks.erase(start)
	_sent = _added
	return true


## Has the next batch write all the samples again.
func rewind() -> void:
	_sent = 0


## Some labels, followed by those of the others that are new.
static func with_labels(known: PackedStringArray, others: PackedStringArray) -> PackedStringArray:
	var places := _places(known)
	var added := Array(others).filter(func(label: String) -> bool: return label not in places)
	return known + PackedStringArray(added)


static func _relabel(samples: Samples, known: PackedStringArray) -> void:
	if samples.labels == known.slice(0, samples.labels.size()):
		return
	var places := Array(samples.labels).map(Callable.create(_places(known), &"get"))
	var targets := samples.targets.duplicate()
	for index in targets.size():
		targets[index] = places[int(targets[index])]
	samples.targets = targets
	samples.labels = known


static func _places(listed: PackedStringArray) -> Dictionary:
	var places := {}
	for index in listed.size():
		places.get_or_add(listed[index], index)
	return places


@warning_ignore("integer_division")
static func _rows_of(
	values: PackedFloat32Array, count: int, first: int, end: int
) -> PackedFloat32Array:
	var width := values.size() / count
	return values if end - first == count else values.slice(first * width, end * width)
