@tool
extends RefCounted
## Scaled values are (x - mean) * factor. kpcore/nn/scaling.py does the same, and explains it.

const Scale := preload("scale.gd")
const Survey := preload("../../values/survey.gd")
const WIDEST := 3.0
const NARROWEST := 0.1
const NARROWEST_TRAINED := 0.02
const MOSTLY_OFF_SLACK := 10.0
const FEW_ROWS_SLACK := 3.0
const OUTGROWN := 10.0
const LEAST_SPREAD := 1e-30

var mean := PackedFloat64Array()
## It is 0 for a feature that has never varied.
var factor := PackedFloat64Array()


## One that changes nothing.
func _init(width := 0) -> void:
	mean.resize(width)
	factor.resize(width)
	factor.fill(1.0)


## 1 / x of each value, but 0 for 0.
static func inverted(values: PackedFloat64Array) -> PackedFloat64Array:
	return Array(values).map(func(value: float) -> float: return 1.0 / value if value else 0.0)


func spread() -> PackedFloat64Array:
	return inverted(factor)


func equals(other: Scale) -> bool:
	return mean == other.mean and factor == other.factor


## A copy whose means have [param amounts] added, so many [param times].
func shifted(amounts: PackedFloat64Array, times: float) -> Scale:
	var copy := Scale.new()
	copy.factor = factor.duplicate()
	for place in mean.size():
		copy.mean.append(mean[place] + times * amounts[place])
	return copy


## Standardises every feature. With [param mutes], one that does not vary gets the factor 0.
func fitted(found: Survey, mutes := false) -> Scale:
	var new := Scale.new(mean.size())
	new.mean = found.mean.duplicate()
	for place in mean.size():
		var varies := found.spread[place] > LEAST_SPREAD
		new.factor[place] = 1.0 / found.spread[place] if varies else 0.0 if mutes else factor[place]
	return new


## Whether it leaves every feature near unit range.
func suits(found: Survey) -> bool:
	return not range(mean.size()).any(_misfits.bind(found, NARROWEST))


## For a trained model: only the features that no longer fit are standardised anew.
func followed(found: Survey) -> Scale:
	var new := fitted(found)
	for place in mean.size():
		if not _misfits(place, found, NARROWEST_TRAINED):
			new.mean[place] = mean[place]
			new.factor[place] = factor[place]
	return new


## Whether some feature has grown greatly, or has left its old range altogether.
func is_outgrown_by(new: Scale) -> bool:
	var spreads := new.spread()
	for place in mean.size():
		var shift := absf(new.mean[place] - mean[place])
		var has_left := shift * minf(factor[place], new.factor[place]) > WIDEST
		if has_left or maxf(spreads[place], shift) * factor[place] > OUTGROWN:
			return true
	return false


func _misfits(place: int, found: Survey, narrowest: float) -> bool:
	var scaled := found.spread[place] * factor[place]
	var offset := absf(found.mean[place] - mean[place]) * factor[place]
	var counts := found.is_dense[place] or factor[place] == 0.0
	var slack := 1.0 if found.count >= Survey.FEWEST_ROWS else FEW_ROWS_SLACK
	var least := narrowest / (MOSTLY_OFF_SLACK if found.is_mostly_off[place] else slack ** 2)
	var is_lost := found.spread[place] > LEAST_SPREAD and counts and scaled < least
	return maxf(scaled, offset) > WIDEST * slack or is_lost
