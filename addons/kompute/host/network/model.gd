@tool
extends "../open_model.gd"
## A network's predictions. Those with a pace keep to it, and the others block.

const Floats := preload("../../values/floats.gd")
const NamedInputs := preload("named_inputs.gd")
const Pace := preload("../../executors/pace.gd")
const Recipe := preload("recipe.gd")
const Rows := preload("../../values/rows.gd")

# The predictor of the latest call, with that call's device and architecture. The mutex guards them.
var _quick: Predictor
var _quick_device := ""
var _quick_for: RefCounted


func _init(where: Placement, settings: Variant, model: Model) -> void:
	super(where, Recipe, settings, model)


func prepare(settings: Dictionary) -> Result:
	var checked := check(settings)
	if checked.failed:
		return checked
	var found := predictor(settings)
	if found.failed and latest().architecture.is_imported:
		# It may not work row by row, and yet run.
		found = placement.predictor(request_for(latest(), settings, "run"))
	elif not found.failed and "x" in found.value.ports:
		found = predict("predict", Floats.filled(found.value.ports.x.width), settings, null)
	# Zeros may not suit the model, which is no fault of its own.
	return found if found.failed and found.code != Predictor.BAD_ROWS else Result.of(true)


## Gives a Predictor, whose ports tell the shapes of a row and of its outputs.
func predictor(settings: Dictionary) -> Result:
	var opened := open(settings.device)
	return opened if opened.failed else placement.predictor(request_for(opened.value, settings))


## The outputs by the quickest way. With none, call [method predict].
func predict_floats(rows: PackedFloat32Array, device: String) -> PackedFloat32Array:
	_mutex.lock()
	var file := _file
	var is_same_call := _quick and device == _quick_device and _quick_for == file.architecture
	var quick := _quick if is_same_call else null
	_mutex.unlock()
	return quick.predict_floats(file.tensors, rows) if quick else PackedFloat32Array()


## Gives what a program makes of some rows: "predict", "probabilities" or "classes".
@warning_ignore("integer_division")
func predict(program: String, rows: Variant, settings: Dictionary, pace: Pace) -> Result:
	var opened := open(settings.device)
	if opened.failed:
		return opened
	var file: ModelFile = opened.value
	var request := request_for(file, settings)
	var found := placement.predictor(request)
	if found.failed:
		return found
	var ports: Dictionary = found.value.ports
	var packed := Rows.pack_one_or_many(rows, ports.x.width if "x" in ports else 0)
	if packed.failed:
		return packed
	var query := query_for(file, program, ports.y.width if "y" in ports else 0)
	query.inputs = {"x": packed.value.values}
	query.rows = packed.value.count if "x" in ports else 0
	query.pace = pace
	if query.rows > 1 and placement.skips_python:
		found = placement.predictor(request, query.rows)
	_mutex.lock()
	_quick = found.value
	_quick_device = settings.device
	_quick_for = file.architecture
	_mutex.unlock()
	return found if found.failed else answer_from(found.value.predict(query), file, program)


## Gives each output by name.
func run(inputs: Dictionary, settings: Dictionary, pace: Pace) -> Result:
	var opened := open(settings.device)
	if opened.failed:
		return opened
	var file: ModelFile = opened.value
	if file.architecture.is_imported:
		return NamedInputs.run(file, inputs, placement, request_for(file, settings, "run"), pace)
	if inputs.keys().map(str) != ["x"]:
		return Result.failure('The inputs are %s, but the model takes "x".' % [inputs.keys()])
	var rows := NamedInputs.packed(inputs.values()[0])
	if rows.failed:
		return rows.prefixed('The input "x" cannot be used.')
	var values: Variant = rows.value["values"] if rows.value is Dictionary else rows.value
	var outputs := predict("predict", values, settings, pace)
	return outputs if outputs.failed else Result.of({"y": outputs.value})


## A query that lacks only its rows. [param width] counts a row's outputs, if that is known.
static func query_for(file: ModelFile, program: String, width: int) -> Query:
	var query := Query.new()
	query.tensors = file.tensors
	query.programs = ["predict"]
	query.outputs = {"y": 0}
	if program != "predict" and width:
		var classes := maxi(width, 2)
		query.decode_classes(
			program, width, mini(file.labels.size(), classes) if file.labels else classes
		)
	elif program != "predict":
		query.programs.append(program)
		query.outputs = {program: 0}
	return query


## Gives the one output of such a query, as a node gives it.
static func answer_from(outputs: Result, file: ModelFile, program: String) -> Result:
	if outputs.failed or program != "classes":
		return outputs if outputs.failed else Result.of(outputs.value.values()[0])
	var indices := PackedInt32Array(Array(outputs.value.classes))
	return Result.of(
		(
			PackedStringArray(Array(indices).map(file.labels.get)) if file.labels else indices
			as Variant
		)
	)
