@tool
extends "../learner.gd"
## The work behind [KomputeLogisticRegression]. Any thread may make the blocking predictions.

const Files := preload("../../files/files.gd")
const LogisticFile := preload("../../files/logistic_file.gd")
const LogisticModel := preload("model.gd")
const LogisticTraining := preload("training.gd")
const Pace := preload("../../executors/pace.gd")
const Scheduler := preload("../../executors/scheduler.gd")
const TRAINING: Array[String] = [
	"device", "solver", "learning_rate", "iterations", "l2", "feature_count", "class_weight"
]

var _model := LogisticModel.new(Placement.new(_service.executors))
# What long predictions keep to.
var _pace := Pace.new()


func _init(node: Node) -> void:
	super(node)
	_pace.budget_ms = Scheduler.frame_budget_ms()


func train(call: Call, rows: Variant, labels: Variant) -> void:
	cancel()
	_begin(LogisticTraining.new(_model, _copy_of(call.settings, TRAINING), rows, labels))


## Runs a program on some rows: "probabilities" or "classes".
func predict(program: String, rows: Variant) -> Variant:
	var result := _model.predict(program, rows, _node.feature_count, null)
	return value_of(result, _nothing(program)) if result.failed else result.value


func predict_async(call: Call, program: String, rows: Variant) -> void:
	var work := _model.predict.bind(program, rows, call.settings.feature_count, _pace)
	_start(call, work, _nothing(program))


func classes() -> Variant:
	var file := _model.latest()
	return file.classes.duplicate() if file else PackedInt32Array()


func loss_history() -> PackedFloat32Array:
	var file := _model.latest()
	return file.tensors.losses.data.to_float32_array() if file else PackedFloat32Array()


func save_model(path: String) -> Error:
	var file := _model.latest()
	var refusal := Result.failure(LogisticModel.UNTRAINED)
	var code := code_of(Files.write(path, file.to_content()) if file else refusal)
	return code if code == OK or Files.is_read_only(path) else FAILED


func load_model(path: String) -> Error:
	return code_of(Files.note_load(path, _load(path), _node))


func _load(path: String) -> Result:
	var content := Files.read(path)
	if content.failed:
		return content
	var result := _model.placement.choose(_node.device)
	var file := result if result.failed else LogisticFile.from_content(content.value)
	result = file if file.failed else _model.predictor(file.value, _node.device)
	if result.failed:
		return Result.failure("Could not load %s. %s" % [path, result.error])
	cancel()
	training = null
	_model.publish(file.value, _node.device)
	return Result.of()


# Of the type that a success would have, so that a typed variable can take it.
func _nothing(program: String) -> Variant:
	return classes().slice(0, 0) if program == "classes" else PackedFloat32Array()
