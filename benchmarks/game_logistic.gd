extends "game_part.gd"
## KomputeLogisticRegression: training beside the game, and predictions.


func _measure(settings: Dictionary) -> Dictionary:
	var model := _add_node("logistic_regression")
	var rows := _floats("rows")
	var labels := FileAccess.get_file_as_bytes("res://labels.bin").to_int32_array()
	var features := int(settings.features)
	model.feature_count = features
	model.device = settings.device
	model.solver = "gd"
	model.iterations = 100_000_000

	var began := Time.get_ticks_usec()
	var readings := {"first_train_call": _time_first_use(model.train.bind(rows, labels))}
	await model.progress
	readings.first_weights = _since(began)
	readings.main_thread_at_start = _main_thread.duplicate()

	readings.budgets = []
	for budget: float in settings.budgets:
		model.gpu_budget_ms = budget
		readings.train_call = _time(model.train.bind(rows, labels))
		readings.budgets.append(await _watch(model, int(settings.frames)))
	readings.device = model.get_device_reason()
	var predict_one: Callable = model.predict.bind(rows.slice(0, features))
	readings.predict_training = await _time_each_frame(predict_one)
	model.cancel()
	await model.finished
	readings.predict_one = await _time_each_frame(predict_one)
	readings.predict_many = await _time_each_frame(
		model.predict.bind(rows.slice(0, 1000 * features))
	)

	var nested := []
	for row in 100_000:
		nested.append([float(row), 1.0])
	readings.nested_train_call = _time(model.train.bind(nested, labels.slice(0, 100_000)))
	model.cancel()
	return readings
