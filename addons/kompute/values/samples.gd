@tool
extends RefCounted
## Rows with their targets, as flat floats. Any thread may make them.

const Floats := preload("floats.gd")
const Labels := preload("labels.gd")
const Result := preload("result.gd")
const Rows := preload("rows.gd")
const Samples := preload("samples.gd")

var rows := PackedFloat32Array()
## With [member labels], each is an index into those.
var targets := PackedFloat32Array()
var count := 0
var labels := PackedStringArray()
## Of the data set that they come from, if any.
var capacity := 0
var ring := false


## Gives Samples. At a [param width] of 0, rows of any width will do.
static func pack(given_rows: Variant, given_targets: Variant, width: int) -> Result:
	var packed := Rows.pack_one_or_many(given_rows, width)
	if packed.failed:
		return packed
	if width == 0 and typeof(given_rows) in Rows.PACKED_NUMBERS:
		return Result.failure("The rows are one flat array. Also give the length of a row.")
	if typeof(given_targets) < TYPE_ARRAY:
		var message := "The targets are of type %s. Pass an array with one for each row."
		return Result.failure(message % type_string(typeof(given_targets)))
	var samples := Samples.new()
	samples.rows = packed.value.values
	samples.count = packed.value.count
	var size: int = given_targets.size()
	var is_flat := typeof(given_targets) in Rows.PACKED_NUMBERS and size > 0
	if size != samples.count and not (is_flat and size % samples.count == 0):
		var message := "There are %d rows but %d targets. Give one for each row."
		return Result.failure(message % [samples.count, size])
	var is_text := Labels.is_text(given_targets[0])
	packed = Labels.pack(given_targets) if is_text else Rows.pack_one_or_many(given_targets)
	if packed.failed:
		return packed.prefixed("The targets cannot be used.")
	samples.targets = Floats.flattened(packed.value.codes) if is_text else packed.value.values
	samples.labels = packed.value.names if is_text else PackedStringArray()
	return Result.of(samples)


## Like [method pack], for one sample.
static func pack_one(row: Variant, target: Variant) -> Result:
	var packed := Rows.pack_one_or_many(row)
	if packed.failed:
		return packed
	var values: PackedFloat32Array = packed.value.values
	if Labels.is_text(target):
		return pack(values, [target], values.size())
	packed = Rows.pack_one_or_many(target)
	if packed.failed:
		return packed.prefixed("The target cannot be used.")
	return pack(values, packed.value.values, values.size())
