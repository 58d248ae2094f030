@tool
extends "../open_model.gd"
## A network's predictions. Those with a pace keep to it, and the others block.

const Answers := preload("answers.gd")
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
	if (found.failed or settings.get("carry")) and latest().architecture.is_imported:
		# It may not work row by row, and yet run.
		found = placement.predictor(_run_request(latest(), settings))
	elif not found.failed and "x" in found.value.ports:
		var query := Answers.query_for(latest(), "predict", 0)
		query.inputs = {"x": Floats.filled(found.value.ports.x.width)}
		query.rows = 1
		found = _ask(found.value, query, latest(), settings)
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
	var quick := _quick if is_same_call and file.features.is_plain() else null
	_mutex.unlock()
	return quick.predict_floats(file.tensors, rows) if quick else PackedFloat32Array()


## Gives what a program makes of some rows: "predict", "probabilities" or "classes".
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
	var width: int = ports.y.width if "y" in ports else 0
	var query := Answers.query_for(file, program, width)
	var problem := Answers.problem(file, program, width)
	found = Result.failure(problem) if problem else _add_rows(query, rows, file, ports.get("x"))
	found = found if found.failed else placement.predictor(request, maxi(query.rows, 1))
	query.pace = pace
	return (
		found
		if found.failed
		else Answers.from(_ask(found.value, query, file, settings), file, program)
	)


## Gives each output by name.
func run(inputs: Dictionary, settings: Dictionary, pace: Pace) -> Result:
	var opened := open(settings.device)
	if opened.failed:
		return opened
	var file: ModelFile = opened.value
	if file.architecture.is_imported:
		var query := Query.new()
		query.pace = pace
		query.state = settings._state
		return NamedInputs.run(file, inputs, placement, _run_request(file, settings), query)
	if settings.carry:
		return Result.failure("Only a model from ONNX has inputs and outputs to carry.")
	if inputs.keys().map(str) != ["x"]:
		return Result.failure('The inputs are %s, but the model takes "x".' % [inputs.keys()])
	var given: Variant = inputs.values()[0]
	var rows := NamedInputs.packed(given) if file.features.is_plain() else Result.of(given)
	if rows.failed:
		return rows.prefixed('The input "x" cannot be used.')
	var values: Variant = (
		rows.value.get("values", given) if rows.value is Dictionary else rows.value
	)
	var outputs := predict("predict", values, settings, pace)
	return outputs if outputs.failed else Result.of({"y": outputs.value})


func _ask(chosen: Predictor, query: Query, file: ModelFile, settings: Dictionary) -> Result:
	_mutex.lock()
	_quick = chosen
	_quick_device = settings.device
	_quick_for = file.architecture
	_mutex.unlock()
	return chosen.predict(query)


static func _run_request(file: ModelFile, settings: Dictionary) -> Request:
	var request := Request.running(file.architecture, settings.get("carry", {}))
	request.device = settings.device
	request.precision = settings.precision
	return request


# With no `input`, only the model can tell how the values make rows.
static func _add_rows(
	query: Query, rows: Variant, file: ModelFile, input: Predictor.Port
) -> Result:
	var width := input.width if input else 0
	var is_grid := input != null and input.shape.size() > 2
	var packed := Rows.pack_one_or_many(rows, file.features.row_width(width), is_grid)
	var encoded := packed if packed.failed else file.features.encoded(packed.value, width)
	if not encoded.failed:
		query.inputs = {"x": encoded.value}
		query.rows = packed.value.count if input else 0
	return encoded
