extends "game_part.gd"
## A node that trains on the renderer's device.


func _measure(settings: Dictionary) -> Dictionary:
	var node := _add_node(settings.node)
	var rows := _floats("rows")
	var train: Callable = node.train.bind(rows, _floats("targets"))
	node.device = "renderer"
	if settings.node == "network":
		node.model = load(ADDON + "nodes/model.gd").new()
		node.model.load_file("res://network.kpmodel")
		node.epochs = 0
		node.batch_size = settings.batch
	else:
		node.feature_count = 64
		node.solver = "gd"
		node.iterations = 100_000_000

	# A driver may compile each kernel only as it first runs.
	node.gpu_budget_ms = 100.0
	_time_first_use(train)
	await node.progress
	var readings := {"at_start": _main_thread.duplicate(), "budgets": []}
	for budget: float in settings.budgets:
		# Or the first frame would still be played under the earlier budget.
		node.cancel()
		await node.finished
		node.gpu_budget_ms = budget
		train.call()
		readings.budgets.append(await _watch(node, int(settings.frames)))
	readings.device = node.get_device_reason()
	node.cancel()
	await node.finished
	readings.predict_one = await _time_each_frame(node.predict.bind(rows.slice(0, 64)))
	node.save_model("res://trained.kpmodel")
	node.device = "auto"
	node.load_model("res://trained.kpmodel")
	readings.predict_script = await _time_each_frame(node.predict.bind(rows.slice(0, 64)))
	return readings
