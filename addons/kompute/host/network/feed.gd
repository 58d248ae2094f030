@tool
extends RefCounted
## Brings a network's samples to its training plan. Only the training's thread uses it.

const Batch := preload("../../executors/batch.gd")
const ClassWeights := preload("../../values/class_weights.gd")
const Features := preload("../../values/features.gd")
const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const Objective := preload("objective.gd")
const Result := preload("../../values/result.gd")
const Rows := preload("../../values/rows.gd")
const Samples := preload("../../values/samples.gd")
## The samples are surveyed again once this share of them is new.
const GROWTH := 0.25
## A plan has room for at least this many values, if the data set may come to hold them.
const LEAST_ROOM := 1 << 22
const NO_ROOM := (
	"Training has room for %d samples, and these do not fit. Train again with a larger capacity, "
	+ "or with ring on."
)
const NO_CLASSES := (
	"class_weight needs one class for each row, but the targets are numbers. Set it to "
	+ '"none", or give sample weights.'
)

## The samples that the plan must have room for.
var room := 0
## Whether samples have come that the model should be fitted to before they are sent.
var is_outdated := false

var _objective: Objective
var _capacity: int
var _is_ring: bool
var _is_open: bool
# The latest samples, with the model's labels first. So many came before them, and have been sent.
var _samples := Samples.new()
var _dropped := 0
var _sent := 0
# What the last survey saw, and what followed from it.
var _surveyed := 0
var _extremes := PackedFloat64Array()
var _file: ModelFile
var _target_features: Features
var _class_weights := PackedFloat64Array()


## [param first] gives the capacity, but must yet be added.
func _init(first: Samples, file: ModelFile, objective: Objective) -> void:
	_objective = objective
	_file = file
	_samples.labels = file.labels.duplicate()
	for label in first.labels:
		if _samples.place_of(label) < 0:
			_samples.labels.append(label)
	_capacity = maxi(first.capacity, first.count)
	_is_ring = first.ring
	_is_open = first.capacity > 0


## The model's, and then those that the samples have brought.
func labels() -> PackedStringArray:
	return _samples.labels.duplicate()


## How many samples it holds.
func size() -> int:
	return mini(_added(), _capacity)


## Takes in more samples, or none if any is refused. [param ports] are the training plan's, and are
## left out only for the first samples, which their session checks.
func add(samples: Samples, ports: Dictionary = {}) -> Result:
	var problem := _problem_with(samples)
	problem = problem if problem or not ports else _inspect(samples, ports)
	problem = problem if problem else _samples.append(samples)
	if _samples.count > 2 * _capacity:
		_dropped += _samples.count - _capacity
		_samples = _samples.slice(_samples.count - _capacity)
	var has_grown := _added() - _surveyed >= GROWTH * mini(_surveyed, _capacity)
	is_outdated = is_outdated or (_is_open and has_grown) or size() > room
	return Result.unless(problem)


## All that it holds, for a survey. They must not be changed.
func held() -> Samples:
	return _samples if _samples.count == size() else _samples.slice(_samples.count - size())


## From now on it sends samples as this model takes them. It gives whether [member room] has grown.
func follow(file: ModelFile, target_features: Features) -> Result:
	var samples := held()
	_file = file
	_target_features = target_features
	_surveyed = _added()
	is_outdated = false
	_extremes = _extremes_of(samples)
	var weighed := _weigh(samples) if _objective.is_weighted else Result.of()
	if weighed.failed or size() <= room:
		return weighed if weighed.failed else Result.of(false)
	var least := ceili(LEAST_ROOM / float(_width() + samples.target_width()))
	room = mini(_capacity, maxi(least, 2 * size()))
	return Result.of(true)


## Has a batch write what is new. It returns whether there is any.
func send(batch: Batch, ports: Dictionary) -> bool:
	var had_news := _sent < _added()
	_sent = maxi(_sent, _added() - _capacity)
	while _sent < _added():
		var slot := _sent % _capacity
		var end := mini(_added(), _sent + _capacity - slot)
		var part := _samples.slice(_sent - _dropped, end - _dropped)
		batch.write("x", _file.features.encoded(part.rows, _width()).value, slot)
		var targets := Rows.new(part.targets, part.target_width())
		batch.write("targets", _target_features.narrowed(targets), slot)
		if "sample_weights" in ports:
			batch.write("sample_weights", _weights_of(part), slot)
		_sent = end
	return had_news


## Has the next batch write all the samples again.
func rewind() -> void:
	_sent = 0


func _added() -> int:
	return _dropped + _samples.count


func _width() -> int:
	return _file.architecture.summary.row_size


func _problem_with(samples: Samples) -> String:
	var wanted := _file.features.row_width(Floats.count(_objective.input_shape))
	if wanted and not samples.rows.columns and samples.rows.width != wanted:
		var message := "A row has %d values, but the model's input_shape is %s. Make them agree."
		var shape := [wanted] if _file.features.names else _objective.input_shape
		return message % [samples.rows.width, shape]
	if not _is_ring and _added() + samples.count > _capacity:
		return NO_ROOM % _capacity
	var new := _samples.labels_new_in(samples)
	var most := maxi(_objective.outputs, 2)
	if samples.labels and _samples.labels.size() + new.size() > most:
		var all := _samples.labels + new
		var message := 'The label "%s" is one too many: the model has room for %d, and knows %s. '
		return message % [all[most], most, all.slice(0, most)] + "Give its last layer more units."
	return ""


# Says what is wrong with samples that come during training, and notes whether they are unusual.
func _inspect(samples: Samples, ports: Dictionary) -> String:
	var problem := ""
	if not samples.labels:
		problem = ports.targets.problem_with(samples.targets, ports.targets.width)
	var wider := Result.of(_file.features)
	if samples.rows.columns:
		wider = _file.features.extended(samples.rows)
	elif not problem:
		problem = ports.x.problem_with(samples.rows.floats(), samples.rows.width)
	if problem or wider.failed:
		return problem if problem else wider.error
	var is_rare := _objective.is_weighted and not _samples.labels_new_in(samples).is_empty()
	if wider.value != _file.features or is_rare or _is_far_out(samples):
		is_outdated = true
	return ""


func _is_far_out(samples: Samples) -> bool:
	var found := _extremes_of(samples)
	for low in range(0, mini(found.size(), _extremes.size()), 2):
		var reach := _extremes[low + 1] - _extremes[low]
		if found[low] < _extremes[low] - reach or found[low + 1] > _extremes[low + 1] + reach:
			return true
	return false


# The lowest and the highest value of each feature and target, if those decide a scaling.
func _extremes_of(samples: Samples) -> PackedFloat64Array:
	var found := PackedFloat64Array()
	if not (_is_open and _objective.normalize) or _objective.input_shape.size() == 3:
		return found
	var parts: Array[Rows] = [_file.features.numbers(samples.rows).value]
	if _objective.loss in ["mse", "huber"]:
		parts.append(Rows.new(samples.targets, samples.target_width()))
	for part in parts:
		var bytes: PackedByteArray = part.given.to_byte_array()
		for place in part.width:
			var column := part.column(place, bytes)
			found.append_array([column.min(), column.max()])
	return found


func _weigh(samples: Samples) -> Result:
	var given: Variant = _objective.settings.class_weight
	var is_classes := samples.target_width() == 1 and _objective.meaning_of(samples) != "numbers"
	if ClassWeights.is_set(given) and not is_classes:
		return Result.failure(NO_CLASSES)
	var totals := PackedFloat64Array()
	totals.resize(maxi(_objective.outputs, 2) if is_classes else 1)
	for index in samples.count:
		var place := clampi(roundi(samples.targets[index]), 0, totals.size() - 1)
		totals[place] += samples.weights[index] if samples.weights else 1.0
	var places := {}
	for place in samples.labels.size() if samples.labels else totals.size():
		places[samples.labels[place] if samples.labels else place as Variant] = place
	var may_come := _is_open and samples.labels and samples.labels.size() < totals.size()
	var found := ClassWeights.of(given, totals, places, may_come)
	if found.failed:
		return found
	_class_weights = found.value
	var mean := ClassWeights.dot(totals, _class_weights) / samples.count
	for place in totals.size():
		_class_weights[place] /= mean
	rewind()
	return Result.of()


func _weights_of(samples: Samples) -> PackedFloat32Array:
	var weights := samples.weights if samples.weights else Floats.filled(samples.count, 1.0)
	for index in samples.count if _class_weights else 0:
		var place := clampi(roundi(samples.targets[index]), 0, _class_weights.size() - 1)
		weights[index] *= _class_weights[place]
	return weights
