@tool
extends "model_runner.gd"
## The work behind [KomputeNetwork]: packing rows, and following a data set as it grows.
##
## Any thread may make the blocking predictions.

# Named here only so that it is compiled with this, off the main thread.
const Layers := preload("../nodes/layers.gd")
const Recipe := preload("network_recipe.gd")
const Samples := preload("../nodes/samples.gd")
const DATASET := "res://addons/kompute/nodes/dataset.gd"

# Whether the training under way knows string labels, which the model may not yet.
var _reports_labels := false
# The data set that training follows, and how much of it has been sent.
var _dataset: Resource
var _sent := 0
var _generation := 0


func train(data: Variant, targets: Variant) -> void:
	# kpcore moves a model between its own devices, but the renderer is another back end.
	if _node.device != _opened_on and "renderer" in [_node.device, _opened_on]:
		link.cancel()
		_fetch_news()
	var samples: Variant = open_later()
	follow(null)
	var is_dataset := data is Resource and is_instance_of(data, load(DATASET))
	if is_dataset and targets != null:
		samples = str.bind("A KomputeDataset has its own targets. Leave the second argument out.")
	elif samples == null and is_dataset:
		follow(data)
		samples = data._latest(data.size())
	elif samples == null:
		samples = Samples.pack.bind(_copy(data), _copy(targets), _row_size())
	begin_training("network.train", Recipe.settings(_node), [samples])


func predict(rows: Variant) -> PackedFloat32Array:
	if rows is PackedFloat32Array and _is_open and _node.device == _opened_on:
		var outputs := link.predict_floats(rows)
		if outputs:
			return outputs
	return ask("network.predict", rows, PackedFloat32Array())


func ask(operation: String, rows: Variant, fallback: Variant) -> Variant:
	if not _open_now():
		return fallback
	if rows is not PackedFloat32Array:
		rows = Samples.floats.bind(rows, _row_size())
	return request(operation, [rows], fallback)


func ask_async(operation: String, rows: Variant, fallback: Variant) -> Signal:
	var values: Variant = open_later()
	if values == null:
		values = Samples.floats.bind(_copy(rows), _row_size())
	return link.request_async(operation, [values], fallback)


func run(inputs: Dictionary) -> Dictionary:
	return request("network.run", [Samples.named.bind(inputs)], {}) if _open_now() else {}


func run_async(inputs: Dictionary) -> Signal:
	var packed: Variant = open_later()
	if packed == null:
		packed = Samples.named.bind(_copy(inputs))
	return link.request_async("network.run", [packed], {})


func labels() -> PackedStringArray:
	if link.is_busy() and report:
		return report.labels
	return _node.model.get_labels() if _node.model else PackedStringArray()


## Of the type that a success would have, so that a typed variable can take it.
func no_classes() -> Variant:
	if _reports_labels or (_node.model and _node.model.get_labels()):
		return PackedStringArray()
	return PackedInt32Array()


func loss_history() -> PackedFloat32Array:
	if report.is_empty():
		return PackedFloat32Array()
	return request("network.loss_history", [], PackedFloat32Array())


func follow(dataset: Resource) -> void:
	if _dataset:
		_dataset.changed.disconnect(_send_new_samples)
	_dataset = dataset
	if dataset:
		_sent = dataset._added
		_generation = dataset._generation
		# Deferred, so that all the samples of a frame travel together.
		dataset.changed.connect(_send_new_samples, CONNECT_DEFERRED)


func _on_progressed(latest: Dictionary) -> void:
	_reports_labels = not latest.labels.is_empty()
	super(latest)


func _on_ended(ok: bool, error: String) -> void:
	if not link.is_busy():
		_reports_labels = false
		follow(null)
	super(ok, error)


func _row_size() -> int:
	var model: Model = _node.model
	model._mutex.lock()
	var size := model._row_size()
	model._mutex.unlock()
	return size


func _copy(data: Variant) -> Variant:
	if data is not Dictionary:
		return Samples.Rows.snapshot(data)
	var copies := {}
	for key: Variant in data:
		copies[key] = _copy(data[key])
	return copies


func _send_new_samples() -> void:
	if not (_dataset and link.is_busy()):
		return
	if _dataset._generation != _generation:
		link.cancel()
	elif _dataset._added > _sent:
		link.request_async("network.add", [_dataset._latest(_dataset._added - _sent)], null)
		_sent = _dataset._added
