@tool
extends RefCounted
## A brain's observations, or its actions: the fields of a row, in order.

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Numbers := preload("../../values/numbers.gd")
const Planes := preload("../../values/planes.gd")
const Result := preload("../../values/result.gd")
const Space := preload("space.gd")
const MOST_KNOWN_MASKS := 1024

var fields: Array[Field] = []
var by_name: Dictionary[String, Field] = {}
## The columns of a row.
var width := 0
## The options of all its choices together, which are the columns of a mask.
var choices := 0
var has_images := false

# The same few masks come again and again, and reading one takes a third of a turn.
var _masks: Dictionary[Dictionary, Result] = {}


## From the observations or the actions of a policy's file, which may be damaged.
static func read(entries: Variant) -> Space:
	var space := Space.new()
	for entry: Variant in entries if entries is Array else []:
		if entry is Dictionary and str(entry.get("name")) not in space.by_name:
			space.add(Field.read(entry))
	return space


## Appends a field, which no other space may have.
func add(field: Field) -> void:
	field.start = width
	field.first_choice = choices
	fields.append(field)
	by_name[field.name] = field
	width += field.size
	choices += field.choices
	has_images = has_images or not field.shape.is_empty()


## Gives one row, from an array or from a [Dictionary] by name. A failure's message has no subject.
func row(value: Variant) -> Result:
	var values := PackedFloat32Array()
	if value is Image and fields.size() == 1:
		return row({fields[0].name: value})
	if value is not Dictionary:
		var flaw := _append(values, value, width)
		return Result.failure(flaw) if flaw else Result.of(values)
	if value.size() != fields.size() or not value.has_all(by_name.keys()):
		var names := [value.keys(), by_name.keys()]
		return Result.failure("has the names %s, and %s are expected" % names)
	for field in fields:
		var own: Variant = value[field.name]
		var flaw := (
			_append_image(values, own, field) if own is Image else _append(values, own, field.size)
		)
		if flaw:
			return Result.failure('"%s" %s' % [field.name, flaw])
	return Result.of(values)


## Gives a row with 1 for each forbidden choice, from what [method KomputeAgent._mask] returns.
## A failure's message has no subject.
func forbidden(mask: Dictionary) -> Result:
	var known: Result = _masks.get(mask)
	if known:
		return known
	var marks := Floats.filled(choices)
	for name: Variant in mask:
		var field: Field = by_name.get(str(name))
		if not (field and field.choices):
			return Result.failure('names "%s", which is not a choice among %s' % [name, spelt()])
		var allowed := PackedFloat32Array()
		var flaw := _append(allowed, mask[name], field.choices)
		if flaw or allowed.count(0.0) == field.choices:
			return Result.failure('"%s" %s' % [name, flaw if flaw else "allows no choice"])
		for index in field.choices:
			marks[field.first_choice + index] = float(allowed[index] == 0.0)
	if _masks.size() < MOST_KNOWN_MASKS:
		_masks[mask.duplicate(true)] = Result.of(marks)
	return Result.of(marks)


func spelt() -> String:
	return str(fields.map(func(field: Field) -> String: return field.spelt()))


# Returns what is wrong, if anything.
static func _append(values: PackedFloat32Array, value: Variant, count: int) -> String:
	var numbers := PackedFloat64Array()
	if value is not PackedFloat32Array and Numbers.append(numbers, value):
		return "holds %s, and numbers or vectors are expected" % var_to_str(value).left(60)
	var floats := Floats.flattened(value if value is PackedFloat32Array else numbers)
	if floats.size() != count:
		return "has %d values, and %d are expected" % [floats.size(), count]
	values.append_array(floats)
	return ""


static func _append_image(values: PackedFloat32Array, image: Image, field: Field) -> String:
	var size := image.get_size()
	var grey := [[size.y, size.x], [1, size.y, size.x]]
	var shape := Array(field.shape)
	if (
		field.has_channels_last
		or image.is_compressed()
		or shape not in grey + [[3, size.y, size.x]]
	):
		var message := "is an Image, which must be uncompressed and declared as %s, %s or %s"
		return message % (grey + [[3, size.y, size.x]])
	var copy := image.get_region(Rect2i(Vector2i.ZERO, size))
	copy.convert(Image.FORMAT_L8 if shape in grey else Image.FORMAT_RGB8)
	values.append_array(Planes.of(copy))
	return ""
