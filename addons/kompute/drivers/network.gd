@tool
extends "driver.gd"
## The work behind [KomputeNetwork]'s methods: packing rows, and following a data set as it grows.

const Samples := preload("../nodes/samples.gd")
const DATASET := "res://addons/kompute/nodes/dataset.gd"

# A service/shortcut.gd to "network.predict", while Python holds the model.
var _shortcut: RefCounted
# The data set that training follows, and how much of it has been sent.
var _dataset: Resource
var _sent := 0
var _generation := 0


func train(data: Variant, targets: Variant) -> void:
	# kpcore moves a model between its own devices, but the renderer is another back end.
	if _node.device != _opened_on and "renderer" in [_node.device, _opened_on]:
		_node.cancel()
		_fetch_news()
	var samples: Variant = _open_later()
	_follow(null)
	var is_dataset := data is Resource and is_instance_of(data, load(DATASET))
	if is_dataset and targets != null:
		samples = str.bind("A KomputeDataset has its own targets. Leave the second argument out.")
	elif samples == null and is_dataset:
		_follow(data)
		samples = data._latest(data.size())
	elif samples == null:
		samples = Samples.pack.bind(_copy(data), _copy(targets), _node.model._row_size())
	_node._begin_training("network.train", _node._settings(), [samples])


func predict(rows: Variant) -> PackedFloat32Array:
	var outputs: PackedFloat32Array
	if _shortcut and rows is PackedFloat32Array and _node.device == _opened_on:
		outputs = _shortcut.run(rows)
	if outputs.is_empty():
		outputs = ask("network.predict", rows, outputs)
		if outputs and not _shortcut:
			_shortcut = _link.shortcut("network.predict")
	return outputs


func ask(operation: String, rows: Variant, fallback: Variant) -> Variant:
	if not _open_now():
		return fallback
	if rows is not PackedFloat32Array:
		rows = Samples.floats.bind(rows, _node.model._row_size())
	return _node._request(operation, [rows], fallback)


func ask_async(operation: String, rows: Variant, fallback: Variant) -> Signal:
	var values: Variant = _open_later()
	if values == null:
		values = Samples.floats.bind(_copy(rows), _node.model._row_size())
	return _link.request_async(operation, [values], fallback)


func run(inputs: Dictionary) -> Dictionary:
	return _node._request("network.run", [Samples.named.bind(inputs)], {}) if _open_now() else {}


func run_async(inputs: Dictionary) -> Signal:
	var packed: Variant = _open_later()
	if packed == null:
		packed = Samples.named.bind(_copy(inputs))
	return _link.request_async("network.run", [packed], {})


func labels() -> PackedStringArray:
	if _link.is_busy() and _node._report:
		return _node._report.labels
	return _node.model.get_labels() if _node.model else PackedStringArray()


## Of the type that a success would have, so that a typed variable can take it.
func no_classes() -> Variant:
	if labels():
		return PackedStringArray()
	return PackedInt32Array()


func loss_history() -> PackedFloat32Array:
	if _node._report.is_empty():
		return PackedFloat32Array()
	return _node._request("network.loss_history", [], PackedFloat32Array())


func on_ended(ok: bool) -> void:
	if not _link.is_busy():
		_follow(null)
	super(ok)


func _close() -> void:
	_shortcut = null
	super()


func _copy(data: Variant) -> Variant:
	if data is not Dictionary:
		return Link.Rows.snapshot(data)
	var copies := {}
	for key: Variant in data:
		copies[key] = _copy(data[key])
	return copies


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
	if not (_dataset and _link.is_busy()):
		return
	if _dataset._generation != _generation:
		_node.cancel()
	elif _dataset._added > _sent:
		_link.request_async("network.add", [_dataset._latest(_dataset._added - _sent)], null)
		_sent = _dataset._added
