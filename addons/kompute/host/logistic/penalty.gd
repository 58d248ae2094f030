@tool
extends RefCounted
## The default solver's penalty. kpcore/linear/penalty.py does the same, and explains it.

const Problem := preload("problem.gd")
const Survey := preload("../../values/survey.gd")
const PRIOR := 1.0 / 3.0
const SAMPLED_ROWS := 256
const MOST_FEATURES := 128
const CLOSE := 3e-3
const SAME := 1e-9
const UNHINDERED := 0.05


static func of(problem: Problem) -> float:
	var usual := minf(PRIOR / problem.total_weight, 1e9)
	if problem.rows.count < Survey.FEWEST_ROWS or problem.rows.width > MOST_FEATURES:
		return usual
	var places := Array(Survey.spread_out(problem.rows.count, SAMPLED_ROWS))
	var classes := PackedInt32Array(places.map(problem.targets.get))
	var columns: Array[PackedFloat64Array] = []
	var least := UNHINDERED
	for feature in problem.rows.width:
		var own := _standardised(problem, feature, places)
		for earlier: PackedFloat64Array in columns if own else []:
			for factor: float in [1.0, -1.0]:
				least = minf(least, _telling_variance(own, earlier, factor, classes))
		columns.append_array([own] if own else [])
	return usual * least / UNHINDERED


# It is empty if the feature does not vary.
static func _standardised(problem: Problem, feature: int, places: Array) -> PackedFloat64Array:
	var values := PackedFloat64Array()
	var mean := 0.0
	for place: int in places:
		values.append(problem.rows.given[place * problem.rows.width + feature])
		mean += values[-1]
	mean /= places.size()
	var variance := 0.0
	for value in values:
		variance += (value - mean) ** 2 / places.size()
	for index in values.size():
		values[index] = (values[index] - mean) / sqrt(variance)
	return values if variance > 0.0 else PackedFloat64Array()


# The variance of two features' difference, if that is small and tells the classes apart.
static func _telling_variance(
	one: PackedFloat64Array, other: PackedFloat64Array, factor: float, classes: PackedInt32Array
) -> float:
	var variance := 0.0
	for index in one.size():
		variance += (one[index] - factor * other[index]) ** 2 / one.size()
		if variance >= CLOSE:
			return INF
	var sums: Dictionary[int, float] = {}
	for index in one.size():
		sums[classes[index]] = sums.get(classes[index], 0.0) + one[index] - factor * other[index]
	var between := 0.0
	for label in sums:
		between += sums[label] ** 2 / classes.count(label)
	return variance if variance > SAME and between > (6 + 3 * sums.size()) * variance else INF
