@tool
extends RefCounted
## A node's class_weight: how much each class counts in training. Any thread may use it.

const Numbers := preload("numbers.gd")
const Result := preload("result.gd")
const WRONG := 'class_weight is %s; use "none", "balanced", or a Dictionary of weights by label.'


static func is_set(given: Variant) -> bool:
	return given and str(given) != "none"


## Gives a weight for each class. "balanced" makes those that occur count alike.
## [br][br]
## [param totals] has the rows of each class, or their sample weights. [param places] has each
## class's place by the labels that it goes by. With [param may_come], other labels are no mistake.
static func of(
	given: Variant, totals: PackedFloat64Array, places: Dictionary, may_come := false
) -> Result:
	var weights := totals.duplicate()
	weights.fill(1.0)
	if is_set(given) and str(given) != "balanced" and given is not Dictionary:
		return Result.failure(WRONG % var_to_str(given).left(60))
	if str(given) == "balanced":
		var mean := dot(totals, weights) / (totals.size() - totals.count(0.0))
		for place in totals.size():
			weights[place] = mean / totals[place] if totals[place] else 1.0
	for key: Variant in given if given is Dictionary else {}:
		var label: Variant = int(key) if Numbers.is_number(key) and int(key) == float(key) else key
		if not (
			Numbers.is_number(given[key]) and float(given[key]) >= 0 and float(given[key]) < 1e18
		):
			var message := "class_weight gives %s the weight %s; use a finite number of 0 or more."
			return Result.failure(message % [var_to_str(key), var_to_str(given[key]).left(60)])
		if label in places:
			weights[places[label]] = given[key]
		elif not may_come:
			var message := "class_weight has the label %s, which is not among %s. Check its spelling."
			return Result.failure(message % [var_to_str(key), places.keys().slice(0, 20)])
	if dot(totals, weights) == 0.0:
		return Result.failure("class_weight leaves every row a weight of zero. Give a class some.")
	return Result.of(weights)


## As kpcore's files have it. The keys of a JSON object could only be strings.
static func to_json(given: Variant) -> Variant:
	if given is Dictionary and given:
		return given.keys().map(func(key: Variant) -> Array: return [key, float(given[key])])
	return "balanced" if is_set(given) else null as Variant


static func dot(a: PackedFloat64Array, b: PackedFloat64Array) -> float:
	var sum := 0.0
	for index in a.size():
		sum += a[index] * b[index]
	return sum
