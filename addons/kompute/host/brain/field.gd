@tool
extends RefCounted
## One observation or action: numbers, a choice, or an image.

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Json := preload("../../files/json.gd")
const MOST_NUMBERS := 1 << 16
const MOST_PIXELS := 1 << 22
const NUMBER := r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
const DECLARATION := (
	r"(?i)^\s*(?<name>[^\[\]:]*[^\[\]:\s])\s*(?:\[(?<shape>\s*\d+\s*(?:[,x×]\s*\d+\s*){0,2})\])?"
	+ r"\s*(?::\s*(?:(?<choices>\d+)\s*choices?|(?<low>%s)\s*to\s*(?<high>%s)))?\s*$"
)

var name: String
## Its columns in a row, and the first of them. A choice has one.
var size := 1
var start := 0
## 0 unless it is a choice. [member first_choice] is its first column in a row of all the choices.
var choices := 0
var first_choice := 0
## What its first option is called, which is 0 unless a policy from Python says otherwise.
var first_value := 0
## Empty unless it is an image or a grid, which has two or three axes.
var shape := PackedInt32Array()
var has_channels_last := false
## The range of an action's numbers, and whether its declaration gave one.
var low := -1.0
var high := 1.0
var has_range := false
## The lowest and the highest value of each number, if a policy's file gives them.
var bounds := []


## From text such as "rays[8]". It gives null if that is not understood.
static func parse(text: String, is_action: bool) -> Field:
	var pattern := RegEx.create_from_string(DECLARATION % [NUMBER, NUMBER])
	var found := pattern.search(text.replace("−", "-").replace("\u00a0", " "))
	if not found:
		return null
	var field := Field.new()
	field.name = found.get_string("name")
	var lengths := RegEx.create_from_string(r"\d+").search_all(found.get_string("shape")).map(
		func(length: RegExMatch) -> int: return _count(float(length.get_string()))
	)
	field.size = Floats.count(lengths)
	field.shape = lengths if lengths.size() > 1 else []
	# Nobody means [64, 64, 3] as 64 channels.
	field.has_channels_last = (
		lengths.size() == 3 and lengths[2] in [1, 3, 4] and mini(lengths[0], lengths[1]) >= 16
	)
	if found.get_string("choices"):
		field.choices = _count(float(found.get_string("choices")))
		return null if lengths or field.choices < 1 or field.choices > MOST_NUMBERS else field
	field.has_range = not found.get_string("low").is_empty()
	if field.has_range:
		field.low = float(found.get_string("low"))
		field.high = float(found.get_string("high"))
	var fits := field.size >= 1 and field.size <= (MOST_PIXELS if field.shape else MOST_NUMBERS)
	fits = fits and field.low < field.high and maxf(-field.low, field.high) < Floats.MAX_AGENT_VALUE
	return field if fits and not (field.shape.size() if is_action else field.has_range) else null


## From an entry of a policy's file, which may be damaged.
static func read(entry: Dictionary) -> Field:
	var field := Field.new()
	field.name = str(entry.get("name"))
	field.size = _count(entry.get("size", 1.0))
	field.choices = _count(entry.get("choices"))
	var first: Variant = entry.get("start")
	field.first_value = first if first is float or first is int else 0
	if entry.get("shape") is Array:
		field.shape = entry.shape.map(_count)
		field.has_channels_last = is_same(entry.get("channels_last"), true)
	if Json.fits(entry, {"low": [TYPE_FLOAT], "high": [TYPE_FLOAT]}) and entry.low and entry.high:
		field.bounds = [entry.low, entry.high]
		field.low = entry.low.min()
		field.high = entry.high.max()
		field.has_range = field.low != -1.0 or field.high != 1.0
	return field


## One that another space can have.
func copy() -> Field:
	var twin := Field.new()
	twin.name = name
	twin.size = size
	twin.choices = choices
	twin.shape = shape
	twin.take_details(self)
	return twin


## Takes over what a declaration cannot say, or need not.
func take_details(known: Field) -> void:
	first_value = known.first_value
	has_channels_last = known.has_channels_last
	low = known.low
	high = known.high
	has_range = known.has_range
	bounds = known.bounds


## Whether this is [param trained], or the same choice with more options.
func extends_from(trained: Field) -> bool:
	if (
		has_range
		and not (is_equal_approx(low, trained.low) and is_equal_approx(high, trained.high))
	):
		return false
	var keeps_choices := choices >= trained.choices if trained.choices else choices == 0
	return size == trained.size and shape == trained.shape and keeps_choices


## As it would be declared.
func spelt() -> String:
	if choices:
		return "%s: %d choices" % [name, choices]
	var lengths := str(Array(shape)) if shape else "[%d]" % size if size > 1 else ""
	var extent := ": %s to %s" % [Floats.spelt(low), Floats.spelt(high)] if has_range else ""
	return name + lengths + extent


static func _count(value: Variant) -> int:
	return int(clampf(value, 0.0, 1 << 24)) if value is float or value is int else 0
