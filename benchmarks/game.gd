extends Node
## The engine's half of game.py. It prints its readings, in milliseconds, as one line of JSON.

const ADDON := "res://addons/kompute/"

var _model: Node
var _frame_began := 0
var _main_thread := PackedFloat64Array()


func _ready() -> void:
	var settings: Dictionary = JSON.parse_string(OS.get_cmdline_user_args()[0])
	await get_tree().process_frame
	var readings := {"start_up": _time(_load_addon)}
	if settings.frames > 0:
		readings.merge(await _measure(settings))
	print("READINGS ", JSON.stringify(readings))
	get_tree().quit()


# All that a game with one node pays before it uses the node.
func _load_addon() -> void:
	GDExtensionManager.load_extension(ADDON + "kompute.gdextension")
	_model = load(ADDON + "nodes/logistic_regression.gd").new()
	add_child(_model)


func _measure(settings: Dictionary) -> Dictionary:
	var rows := FileAccess.get_file_as_bytes("res://rows.bin").to_float32_array()
	var labels := FileAccess.get_file_as_bytes("res://labels.bin").to_int32_array()
	var features := int(settings.features)
	_model.failed.connect(func(_message: String) -> void: get_tree().quit(1))
	_model.feature_count = features
	_model.device = settings.device
	_model.solver = "gd"
	_model.iterations = 100_000_000

	# The addon's work in a frame is one handler of this signal, connected on first use. Handlers
	# run in the order of connection, so these two enclose it.
	get_tree().process_frame.connect(_begin_frame)
	var began := Time.get_ticks_usec()
	var readings := {"first_train_call": _time(_model.train.bind(rows, labels)), "budgets": []}
	get_tree().process_frame.connect(_end_frame)
	await _model.progress
	readings.first_weights = (Time.get_ticks_usec() - began) / 1000.0
	readings.main_thread_at_start = _main_thread.duplicate()

	for budget: float in settings.budgets:
		_model.gpu_budget_ms = budget
		readings.train_call = _time(_model.train.bind(rows, labels))
		readings.budgets.append(await _watch(int(settings.frames)))
	readings.device = _model.get_device_reason()
	readings.predict_training = await _time_predictions(rows.slice(0, features))
	_model.cancel()
	await _model.finished
	readings.predict_one = await _time_predictions(rows.slice(0, features))
	readings.predict_many = await _time_predictions(rows.slice(0, 1000 * features))

	var nested := []
	for row in 100_000:
		nested.append([float(row), 1.0])
	readings.nested_train_call = _time(_model.train.bind(nested, labels.slice(0, 100_000)))
	_model.cancel()
	return readings


# From the call of train on, so that uploading and the first steps count.
func _watch(frames: int) -> Dictionary:
	_main_thread.clear()
	var device := PackedFloat64Array()
	while device.size() < frames:
		await get_tree().process_frame
		if _model.get_device_time_ms() > 0.0:
			device.append(_model.get_device_time_ms())
	return {"main_thread": _main_thread.duplicate(), "device": device}


func _time_predictions(rows: PackedFloat32Array) -> PackedFloat64Array:
	var times := PackedFloat64Array()
	for frame in 100:
		await get_tree().process_frame
		times.append(_time(_model.predict.bind(rows)))
	return times


func _time(work: Callable) -> float:
	var began := Time.get_ticks_usec()
	work.call()
	return (Time.get_ticks_usec() - began) / 1000.0


func _begin_frame() -> void:
	_frame_began = Time.get_ticks_usec()


func _end_frame() -> void:
	_main_thread.append((Time.get_ticks_usec() - _frame_began) / 1000.0)
