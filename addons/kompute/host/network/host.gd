@tool
extends "../model_runner.gd"
## The work behind [KomputeNetwork]. Any thread may make the blocking predictions.

const Features := preload("../../values/features.gd")
const NetworkModel := preload("model.gd")
const NetworkTraining := preload("training.gd")
const Pace := preload("../../executors/pace.gd")
const Port := preload("../../executors/port.gd")
const Samples := preload("../../values/samples.gd")
const Scheduler := preload("../../executors/scheduler.gd")
const DATASET := "res://addons/kompute/nodes/dataset.gd"
const TRAINING: Array[String] = [
	"device",
	"precision",
	"epochs",
	"batch_size",
	"learning_rate",
	"loss",
	"optimizer",
	"normalize",
	"weight_decay",
	"clip_norm",
	"validation_share",
	"patience",
	"frozen_layers",
	"class_weight",
]

# What long predictions keep to.
var _pace := Pace.new()
# Calls that carry a state run one at a time, in order.
var _carrying := Service.Workers.Lane.new(1)
# The data set that training follows, and how much of it has been sent.
var _dataset: Resource
var _sent := 0
var _generation := 0


func _init(node: Node) -> void:
	super(node)
	_open_model = NetworkModel
	_setting_names = ["device", "precision", "carry", "_state"]
	_pace.budget_ms = Scheduler.frame_budget_ms()


func train(call: Call, data: Variant, targets: Variant, weights: Variant) -> void:
	cancel()
	var source := _pack.bind(data, targets, weights)
	if data is Resource and is_instance_of(data, load(DATASET)):
		var refusal := "A KomputeDataset has its own targets. Leave the other arguments out."
		var latest := Result.of(data._latest(data.size()))
		source = _given.bind(
			latest if [targets, weights] == [null, null] else Result.failure(refusal)
		)
		_follow(data)
	var settings := _training_settings(call.settings)
	_begin(NetworkTraining.new(_model_for(call.settings), settings, source))


## Runs a program on some rows: "predict", "probabilities" or "classes".
func predict(program: String, rows: Variant) -> Variant:
	var model: NetworkModel = _model_for(_node)
	if rows is PackedFloat32Array and program == "predict":
		var outputs := model.predict_floats(rows, _node.device)
		if outputs:
			return outputs
	var result := model.predict(program, rows, _copy_of(_node, _setting_names), null)
	return value_of(result, _nothing(program)) if result.failed else result.value


func predict_async(call: Call, program: String, rows: Variant) -> void:
	var model: NetworkModel = _model_for(call.settings)
	var settings := _copy_of(call.settings, _setting_names)
	_start(call, model.predict.bind(program, rows, settings, _pace), _nothing(program))


func run(inputs: Dictionary) -> Dictionary:
	if _node.carry and _carrying.unanswered:
		fail("run() would overtake a run_async() whose state it follows on from. Await that first.")
		return {}
	return value_of(_model_for(_node).run(inputs, _copy_of(_node, _setting_names), null), {})


func run_async(call: Call, inputs: Dictionary) -> void:
	var model: NetworkModel = _model_for(call.settings)
	var work := model.run.bind(inputs, _copy_of(call.settings, _setting_names), _pace)
	_start(call, work, {}, _carrying if call.settings.carry else _lane)


func labels() -> PackedStringArray:
	_mutex.lock()
	var file := _opened.latest() if _opened else null
	_mutex.unlock()
	if file:
		return file.labels.duplicate()
	return _node.model.get_labels() if _node.model else PackedStringArray()


func loss_history() -> PackedFloat32Array:
	return training.history() if training else PackedFloat32Array()


func _on_stopped() -> void:
	_follow(null)
	super()


func _untrained_design(_loaded: Model) -> Dictionary:
	var has_layers: bool = _node.model and not NetworkModel.Recipe.Layers.problem(_node.model)
	return NetworkModel.Recipe.design(_node, _node.model) if has_layers else {}


func _training_settings(settings: Variant) -> Dictionary:
	return _copy_of(settings, TRAINING).merged(
		{"seed": settings.model.seed if settings.model else 0}
	)


# Of the type that a success would have, so that a typed variable can take it.
func _nothing(program: String) -> Variant:
	if program != "classes":
		return PackedFloat32Array()
	return PackedStringArray() if labels() else PackedInt32Array() as Variant


func _follow(dataset: Resource) -> void:
	if _dataset:
		_dataset.changed.disconnect(_send_new_samples)
	_dataset = dataset
	if dataset:
		_sent = dataset._added
		_generation = dataset._generation
		# Deferred, so that all the samples of a frame travel together.
		dataset.changed.connect(_send_new_samples, CONNECT_DEFERRED)


func _send_new_samples() -> void:
	if not _dataset:
		return
	if _dataset._generation != _generation:
		cancel()
	elif _dataset._added > _sent:
		training.add(_dataset._latest(_dataset._added - _sent))
		_sent = _dataset._added


static func _pack(
	input: Port, features: Features, rows: Variant, targets: Variant, weights: Variant
) -> Result:
	var packed := Samples.pack(
		rows, targets, features.row_width(input.width), input.shape.size() > 2
	)
	var problem: String = "" if packed.failed or weights == null else packed.value.weigh(weights)
	return Result.failure(problem) if problem else packed


static func _given(_input: Port, _features: Features, samples: Result) -> Result:
	return samples
