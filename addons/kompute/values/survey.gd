@tool
extends RefCounted
## Where each feature's values lie, measured so that a few outliers cannot spoil it.
##
## kpcore/data/survey.py does the same, and explains the constants.

const Features := preload("features.gd")
const Floats := preload("floats.gd")
const Rows := preload("rows.gd")
const SAMPLED_VALUES := 1 << 18
const FEWEST_ROWS := 20
const USUAL := 6.0
const STRAY := 20.0
const FINEST := 1e-4
const ROUGH := 8192.0

var count: int
## Of the values within the limits, before the origin is subtracted.
var mean := PackedFloat64Array()
## The standard deviation, or more if some value would otherwise be beyond what is usual.
var spread := PackedFloat64Array()
## Whether the spread is not due to a few rows alone.
var is_dense: Array[bool] = []
## Whether over half of the rows have the lowest value.
var is_mostly_off: Array[bool] = []
## Set those that a model has before [method measure]. Each stays until ordinary values pass it.
var limits: Dictionary[int, Features.Limits] = {}
## The means and the spreads that a trained model is used to, if any. No limit cuts into those.
var known_mean := PackedFloat64Array()
var known_spread := PackedFloat64Array()
## If more than this share of the rows would be outliers, none counts as one.
var most_strays := 1.0


## Up to [param most] indices below [param total]. Golden-ratio steps match no period in the rows.
static func spread_out(total: int, most: int) -> PackedInt64Array:
	var places := PackedInt64Array()
	for step in mini(total, most):
		places.append(step if total <= most else int(fmod(step * 0.6180339887498949, 1.0) * total))
	return places


## It samples the rows, except for their extremes. It returns false if a value is NaN or too large.
@warning_ignore("integer_division")
func measure(rows: Rows) -> bool:
	count = rows.count
	var places := spread_out(rows.count, clampi(SAMPLED_VALUES / rows.width, 256, 4096))
	var bytes: PackedByteArray = rows.given.to_byte_array()
	for place in rows.width:
		var column := rows.column(place, bytes)
		var is_whole := places.size() == rows.count
		var sample := PackedFloat64Array(column if is_whole else Array(places).map(column.get))
		var extremes := PackedFloat64Array([column.min(), column.max()])
		if Floats.find_beyond(Floats.flattened(sample + extremes)) >= 0:
			return false
		var kept := Features.Limits.new(limits[place].to_array() if place in limits else [])
		if rows.count >= FEWEST_ROWS:
			_limit_outliers(kept, place, sample, extremes)
		_add_moments(kept, sample, extremes)
		_choose_origin(kept, place, sample)
		limits[place] = kept
		if kept.to_array() == Features.Limits.new().to_array():
			limits.erase(place)
	return true


## Adds features that are always 0, up to [param width].
func pad(width: int) -> void:
	mean.resize(width)
	spread.resize(width)
	is_dense.resize(width)
	is_mostly_off.resize(width)


func _limit_outliers(
	kept: Features.Limits, place: int, sample: PackedFloat64Array, extremes: PackedFloat64Array
) -> void:
	var centre := known_mean[place] if known_mean else 0.0
	var reach := USUAL * (known_spread[place] if known_mean else 1.0)
	if extremes[0] >= centre - reach and extremes[1] <= centre + reach and place not in limits:
		return
	var values := _distinct(sample + extremes)
	var found := _bulk(values, centre - reach, centre + reach)
	var sorted := sample.duplicate()
	sorted.sort()
	var strays := sorted.bsearch(found.low) + sorted.size() - sorted.bsearch(found.high, false)
	if strays > maxf(1.0, most_strays * sample.size()):
		return
	# A limit that exists gives way only to several different values that are no outliers.
	var none := Features.Limits.new()
	var below := values.bsearch(kept.low) - values.bsearch(found.low)
	var above := values.bsearch(found.high, false) - values.bsearch(kept.high, false)
	var low := found.low if kept.low <= none.low or below > 2 else kept.low
	var high := found.high if kept.high >= none.high or above > 2 else kept.high
	if low <= high:
		kept.low = low
		kept.high = high


# The limits that clip outliers, from the sorted distinct values and their usual range. Counting
# each value once finds a marker such as 999999, however many rows have it.
@warning_ignore("integer_division")
func _bulk(values: PackedFloat64Array, low: float, high: float) -> Features.Limits:
	var middle := values[values.size() / 2]
	var distances := PackedFloat64Array()
	for value in values:
		distances.append(absf(value - middle))
	distances.sort()
	var reach := STRAY * distances[-1 - maxi(1, values.size() / 50)] if values.size() > 2 else INF
	var room := 2.0 * distances[distances.bsearch(reach, false) - 1]
	var found := Features.Limits.new()
	if values[0] < minf(middle - reach, low):
		found.low = minf(middle - room, low if known_mean else INF)
	if values[-1] > maxf(middle + reach, high):
		found.high = maxf(middle + room, high if known_mean else -INF)
	return found


func _add_moments(
	kept: Features.Limits, sample: PackedFloat64Array, extremes: PackedFloat64Array
) -> void:
	var lowest := clampf(extremes[0], kept.low, kept.high)
	var highest := clampf(extremes[1], kept.low, kept.high)
	var total := 0.0
	var squares := 0.0
	var at_lowest := 0
	for value in sample:
		var above := clampf(value, lowest, highest) - lowest
		total += above
		squares += above * above
		at_lowest += int(above == 0.0)
	var offset := total / sample.size()
	var deviation := sqrt(maxf(squares / sample.size() - offset * offset, 0.0))
	var farthest := maxf(offset, highest - lowest - offset)
	mean.append(lowest + offset)
	spread.append(maxf(deviation, farthest / USUAL))
	is_dense.append(8.0 * deviation >= farthest)
	is_mostly_off.append(2 * at_lowest > sample.size())


func _choose_origin(kept: Features.Limits, place: int, sample: PackedFloat64Array) -> void:
	var distance := absf(mean[place] - kept.origin)
	var widest := maxf(spread[place], known_spread[place] if known_mean else 0.0)
	var is_far := widest < FINEST * distance and (spread[place] > 0.0 or distance > ROUGH)
	if is_far and Floats.widened(Floats.flattened(sample)) != sample:
		kept.origin = mean[place]


static func _distinct(values: PackedFloat64Array) -> PackedFloat64Array:
	var seen: Dictionary[float, bool] = {}
	for value in values:
		seen[value] = true
	var found := PackedFloat64Array(seen.keys())
	found.sort()
	return found
