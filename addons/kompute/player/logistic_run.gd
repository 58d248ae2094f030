@tool
extends RefCounted
## One training of a logistic regression: what goes into its plan, and what comes out.

const Floats := preload("floats.gd")
const Model := preload("logistic_model.gd")

var settings: Dictionary
var values: PackedFloat32Array
var features: int
var rows: int
## A [PackedInt32Array] or a [PackedStringArray], sorted.
var classes: Variant
## Each row's index into [member classes].
var targets := PackedFloat32Array()
## Where the plan keeps things. kpcore/bake/logistic.py gives them.
var facts: Dictionary

var _losses := PackedFloat32Array()

@warning_ignore("integer_division")
func _init(given: Dictionary, packed_rows: Array, labels: Array) -> void:
	settings = given
	values = Floats.flattened(packed_rows[0])
	features = packed_rows[1]
	rows = values.size() / features
	var places := {}
	for code: int in labels[0]:
		places[code] = 0
	classes = labels[1].duplicate() if labels[1] != null else PackedInt32Array(places.keys())
	classes.sort()
	for code: int in places:
		places[code] = classes.bsearch(labels[1][code] if labels[1] != null else code)
	for code: int in labels[0]:
		targets.append(places[code])


## What the buffers hold at the start. The rows are let go.
func first_contents(sizes: Dictionary) -> Dictionary:
	var default_l2: float = facts.default_l2_times_rows[settings.solver] / rows
	var fields := {
		"rows": rows,
		"classes": classes.size(),
		"iterations": settings.iterations,
		"learning_rate": settings.learning_rate,
		"l2": default_l2 if settings.l2 == null else settings.l2,
	}
	var contents := {"control": Floats.encode(facts.control, fields, sizes.control)}
	for chunk: Dictionary in facts.chunks:
		var first: int = chunk.first_row
		var end: int = first + chunk.capacity
		if first < rows:
			var own := values.slice(first * features, end * features).to_byte_array()
			var bytes := Floats.joined([[own, features, 0]], facts.stride)
			bytes.resize(chunk.labels)
			bytes.append_array(targets.slice(first, end).to_byte_array())
			bytes.resize(sizes[chunk.buffer])
			contents[chunk.buffer] = bytes
	values = []
	return contents


## What to read back, for [method note] and [method model].
func regions() -> Array:
	var listed := [["control", 0, facts.control_bytes], facts.model]
	return listed + [facts.moments] if "moments" in facts else listed


## How many steps may pass between two reads, so that the ring of losses loses none.
func most_turns() -> int:
	return mini(int(facts.losses) >> 1, settings.iterations + 1)


## Takes in a snapshot of the control buffer, and returns its fields.
func note(control: PackedByteArray) -> Dictionary:
	var state := Floats.decode(facts.control, control)
	state.status = facts.statuses[state.status]
	var ring: int = facts.control.losses[0]
	for index in range(_losses.size(), state.passes):
		_losses.append(control.decode_float(ring + 4 * (index % int(facts.losses))))
	return state


func model(parts: Array[PackedByteArray], has_converged: bool) -> Model:
	var outputs: int = 1 if classes.size() == 2 else classes.size()
	var lines := parts[1].slice(0, 4 * outputs * facts.pitch)
	var tensors := {
		"weights": _tensor([outputs, features], Floats.columns(lines, facts.pitch, 0, features)),
		"bias": _tensor([outputs], Floats.columns(lines, facts.pitch, facts.bias, 1)),
		"losses": _tensor([maxi(_losses.size() - 1, 0)], _losses.slice(1).to_byte_array()),
	}
	for name: String in ["mean", "variance"]:
		var column := Floats.zeros(4 * features)
		if "moments" in facts:
			var places: Dictionary = facts.moment_columns
			column = Floats.columns(parts[2], places.width, places[name], 1).slice(0, 4 * features)
		tensors[name] = _tensor([features], column)
	var description: Dictionary = facts.description.duplicate(true)
	for name: String in description.settings:
		description.settings[name] = settings[name]
	description.classes = Array(classes)
	description.class_type = "str" if classes is PackedStringArray else "int32"
	description.seen = rows if "moments" in facts else 0
	description.converged = has_converged
	return Model.new(description, classes, tensors)


static func _tensor(shape: Array, data: PackedByteArray) -> Dictionary:
	return {"dtype": "F32", "shape": shape, "data": data}
