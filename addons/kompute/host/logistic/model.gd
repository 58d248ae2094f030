@tool
extends RefCounted
## A node's logistic regression, with its latest weights. Any thread may use it.

const LogisticFile := preload("../../files/logistic_file.gd")
const Pace := preload("../../executors/pace.gd")
const Placement := preload("../../executors/placement.gd")
const Query := preload("../../executors/query.gd")
const Request := preload("../../executors/request.gd")
const Result := preload("../../values/result.gd")
const Rows := preload("../../values/rows.gd")
const UNTRAINED := "The model is not trained yet. Call train() and await finished, or load one."
const OTHER_FEATURES := (
	"The rows have %d features, but the model was trained on %d. Give the same features, in the "
	+ "same order."
)

var placement: Placement

var _mutex := Mutex.new()
var _file: LogisticFile
var _device := ""


func _init(where: Placement) -> void:
	placement = where


## It is null until there are weights.
func latest() -> LogisticFile:
	_mutex.lock()
	var file := _file
	_mutex.unlock()
	return file


## Where the latest weights were trained or loaded, which is where they predict.
func device() -> String:
	_mutex.lock()
	var found := _device
	_mutex.unlock()
	return found


func publish(file: LogisticFile, new_device: String) -> void:
	_mutex.lock()
	_file = file
	_device = new_device
	_mutex.unlock()


## Gives a Predictor.
func predictor(file: LogisticFile, on: String, rows := 1) -> Result:
	var request := Request.built_in("logistic predict")
	request.sizes = {"features": file.width, "classes": file.classes.size()}
	request.device = on
	return placement.predictor(request, rows)


## Gives what a program makes of some rows: "probabilities" or "classes".
func predict(program: String, rows: Variant, feature_count: int, pace: Pace) -> Result:
	var file := latest()
	var packed := _pack(rows, feature_count, file) if file else Result.failure(UNTRAINED)
	var numbers := packed if packed.failed else file.features.numbers(packed.value)
	if numbers.failed:
		return numbers
	if numbers.value.width != file.width:
		return Result.failure(OTHER_FEATURES % [numbers.value.width, file.width])
	var found := predictor(file, device(), packed.value.count)
	if found.failed:
		return found
	var query := Query.new()
	query.tensors = file.tensors
	query.inputs = {"x": file.features.narrowed(numbers.value)}
	query.rows = packed.value.count
	query.pace = pace
	query.programs = ["predict"]
	query.decode_classes(program, found.value.ports.y.width, file.classes.size())
	var outputs: Result = found.value.predict(query)
	if outputs.failed or program != "classes":
		return outputs if outputs.failed else Result.of(outputs.value[program])
	var labels: Variant = file.classes.slice(0, 0)
	for index: float in outputs.value.classes:
		labels.append(file.classes[int(index)])
	return Result.of(labels)


static func _pack(rows: Variant, feature_count: int, file: LogisticFile) -> Result:
	if Rows.is_one_row(rows):
		return Rows.pack_one_or_many(rows, int(file.width == 1))
	return Rows.pack(rows, feature_count if feature_count else file.width)
