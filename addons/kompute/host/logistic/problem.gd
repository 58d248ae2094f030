@tool
extends RefCounted
## The rows and labels that a game gives a logistic regression, as its training plan takes them.

const ClassWeights := preload("../../values/class_weights.gd")
const Features := preload("../../values/features.gd")
const Labels := preload("../../values/labels.gd")
const Problem := preload("problem.gd")
const Result := preload("../../values/result.gd")
const Rows := preload("../../values/rows.gd")
const Survey := preload("../../values/survey.gd")

var features := Features.new()
var rows: Rows
## A [PackedInt32Array] or a [PackedStringArray], sorted.
var classes: Variant
## Each row's place among the classes.
var targets := PackedFloat32Array()
## They have a mean of 1. It is empty if the rows count alike.
var weights := PackedFloat32Array()
var total_weight: float


## Gives a Problem. [param settings] has the node's properties.
static func pose(given_rows: Variant, given_labels: Variant, settings: Dictionary) -> Result:
	var packed := Rows.pack(given_rows, settings.feature_count)
	if packed.failed and given_rows is Array and given_rows.all(Rows.Numbers.is_number):
		packed = Rows.pack(PackedFloat64Array(given_rows), maxi(settings.feature_count, 1))
	var labels := packed if packed.failed else Labels.pack(given_labels)
	if labels.failed:
		return labels
	if labels.value.codes.size() != packed.value.count:
		var counts := [packed.value.count, labels.value.codes.size()]
		return Result.failure("There are %d rows but %d labels. Give one for each row." % counts)
	var problem := Problem.new()
	problem._number(labels.value)
	if problem.classes.size() < 2:
		var message := "The rows have only one class (%s). Training needs at least two classes: "
		return Result.failure(message % problem.classes[0] + "add rows of another class.")
	var result := problem._encode(packed.value, settings.solver == "auto")
	if not result.failed and ClassWeights.is_set(settings.class_weight):
		result = problem._weigh(settings.class_weight)
	return result if result.failed else Result.of(problem)


# Sorts the classes, and finds each row's place among them.
func _number(labels: Labels) -> void:
	var places: Dictionary[int, int] = {}
	for code in labels.codes:
		places[code] = 0
	classes = (
		labels.names.duplicate() if labels.names else PackedInt32Array(places.keys()) as Variant
	)
	classes.sort()
	for code in places:
		places[code] = classes.bsearch(labels.names[code] if labels.names else code as Variant)
	for code in labels.codes:
		targets.append(places[code])
	total_weight = targets.size()


func _encode(given: Rows, surveys: bool) -> Result:
	var found := features.extended(given) if given.columns else Result.of(features)
	if found.failed:
		return found
	features = found.value
	var numbers: Rows = features.numbers(given).value
	var survey := Survey.new()
	if surveys and survey.measure(numbers):
		features = features.with_limits(survey.limits)
	rows = Rows.new(features.narrowed(numbers), numbers.width)
	return Result.of()


func _weigh(class_weight: Variant) -> Result:
	var places := {}
	var totals := PackedFloat64Array()
	for label: Variant in classes:
		totals.append(targets.count(places.size()))
		places[label] = places.size()
	var found := ClassWeights.of(class_weight, totals, places)
	if not found.failed:
		total_weight = ClassWeights.dot(totals, found.value)
		for target in targets:
			weights.append(found.value[int(target)] * targets.size() / total_weight)
	return found
