extends "network_case.gd"
## Uses each file in res://odd as a game would. Its name begins with that of a `_use_` function,
## which gives an answer, or a String that says why the file was refused.

const PlanFile := preload("res://addons/kompute/executors/baked/plan_file.gd")
const Brain := preload("res://addons/kompute/nodes/brain.gd")
const Interface := preload("res://addons/kompute/executors/renderer/spirv_interface.gd")
const Brains := preload("brain.gd")
const MOST_BYTES := 400 << 20


func test_all(chosen, first, count):
	device = chosen
	OS.low_processor_usage_mode_sleep_usec = 0
	var answers := {}
	for file in DirAccess.get_files_at("res://odd").slice(int(first), int(first) + int(count)):
		var answer: Variant = await _use(file)
		check(not answer.is_empty(), "it was refused in silence")
		answers[file] = answer if answer is String else Array(answer)
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(
		PlanFile.Json.stringify(answers)
	)


func test_refusals():
	device = "auto"
	var causes: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://causes.json"))
	for file in causes:
		var answer := str(await _use(file)).left(1000)
		check(RegEx.create_from_string(causes[file]).search(answer) != null, [causes[file], answer])
	check_equal(await _use("dataset.empty"), [1])


## A resource can hold a script, and Godot's load() follows a .remap file to one.
func test_scripts_are_not_run():
	device = "auto"
	var text := '[gd_resource type="Resource" format=3]\n'
	text += '[sub_resource type="GDScript" id="1"]\n'
	text += "script/source = \"extends Resource\nfunc _init(): Engine.set_meta('ran', true)\"\n"
	text += '[resource]\nscript = SubResource("1")\n'
	for extension in ["tres", "kpmodel", "kpdata", "onnx"]:
		var path: String = "user://sent." + extension
		FileAccess.open(path, FileAccess.WRITE).store_string(text)
		var remap := '[remap]\npath="user://sent.tres"\n'
		FileAccess.open(path + ".remap", FileAccess.WRITE).store_string(remap)
		for use in [_use_logistic, _use_network, _use_brain, _use_assigned, _use_dataset]:
			await frames(1)
			check(await use.call(path) is String, [path, use])
			check(not Engine.has_meta("ran"), [path, use])
	load("user://sent.onnx")
	check(Engine.has_meta("ran"), "load() would have run it")


func _use(file: String) -> Variant:
	print("FILE ", file)
	# A node cannot be freed while it emits the signal that was last awaited.
	await frames(1)
	var answer: Variant = await call("_use_" + file.get_slice(".", 0), "res://odd/" + file)
	check(OS.get_static_memory_peak_usage() < MOST_BYTES, "memory stays modest")
	return answer


func _use_logistic(path: String) -> Variant:
	renew_model()
	model.device = device
	if model.load_model(path) != OK:
		return model.get_last_error()
	model.predict([_row(2)])
	model.get_loss_history()
	check_equal(model.save_model("user://again"), OK)
	var chances := model.predict_proba([_row(2)])
	return chances if chances else model.get_last_error() as Variant


func _use_network(path: String) -> Variant:
	renew()
	if network.load_model(path) != OK:
		return network.get_last_error()
	var stored := network.model
	stored.get_layer_summaries()
	stored.get_outputs()
	await network.prepare_async()
	var row := _row(clampi(stored._described().row_size, 1, 1000))
	var outputs := network.predict(row)
	if outputs.is_empty():
		return network.get_last_error()
	network.predict_proba(row)
	network.predict_classes(row)
	return outputs


func _use_training(path: String) -> Variant:
	var answer: Variant = await _use_network(path)
	if answer is String:
		return answer
	network.loss = "mse"
	answer = await _train([[0, 1, 2]], [[0, 1]])
	check_equal(network.save_model("user://again"), OK)
	check_equal(network.load_model("user://again"), OK)
	return answer


func _use_brain(path: String, as_resource := false) -> Variant:
	var brain := Brain.new()
	brain.mode = "play"
	brain.device = device
	brain.decision_interval = 0
	add_child(brain)
	var puppet := Brains.Puppet.new()
	puppet.seen = _row(2)
	brain.add_child(puppet)
	if as_resource:
		brain.model = Layers.new()
		brain.model.load_file(path)
		brain.decide()
	elif brain.load_model(path) == OK and await brain.prepare_async():
		brain.decide()
	check(Array(puppet.row).all(is_finite), puppet.row)
	var answer: Variant = puppet.row if puppet.row else brain.get_last_error() as Variant
	brain.queue_free()
	return answer


# The brain reads the names and sizes itself, before a back end has checked them.
func _use_assigned(path: String) -> Variant:
	return await _use_brain(path, true)


func _use_dataset(path: String) -> Variant:
	var dataset := Dataset.new()
	if dataset.load_file(path) != OK:
		return dataset.get_last_error()
	var counted := 0
	for label in dataset.get_labels():
		counted += dataset.count_label(label)
	check(counted in [0, dataset.size()], counted)
	dataset.add([0, 1], 7)
	dataset.add([0, 1], "more")
	for index in dataset.size():
		check(Array(dataset.get_row(index)).all(is_finite), index)
		dataset.get_target(index)
	check_equal([dataset.save_file("user://again"), dataset.load_file("user://again")], [OK, OK])
	return [dataset.size()]


func _use_samples(path: String) -> Variant:
	var dataset := Dataset.new()
	if dataset.load_file(path) != OK:
		return dataset.get_last_error()
	renew()
	network.load_model("res://fixtures/baked-v1.kpmodel")
	return await _train(dataset, null)


# Its kernels are code, so a plan is read and never run.
func _use_plan(path: String) -> Variant:
	var baked := PlanFile.new(FileAccess.get_file_as_bytes(path))
	if baked.problem:
		return baked.problem
	var found := baked.plan("predict 1")
	if found.failed:
		return found.error
	var plan: Dictionary = found.value
	baked.entries("predict")
	for constant: Array in plan.contents:
		check(constant[1] + baked.blob(constant[2]).size() <= plan.buffers[constant[0]], constant)
	for program: Array in plan.programs.values():
		for step: Dictionary in program:
			baked.kernel(step.kernel)
			check(plan.buffers.has_all(step.buffers), step)
			check(step.groups.size() == 3 and step.groups.max() <= 65535, step.groups)
			check(step.waits is bool and step.cost > 0, step)
	load("res://addons/kompute/executors/port.gd").all_from(plan.ports)
	return plan.buffers.values()


func _use_shader(path: String) -> Variant:
	var interface := Interface.new(FileAccess.get_file_as_bytes(path))
	return interface.problem if interface.problem else [interface.buffer_count] as Variant


func _train(data: Variant, targets: Variant) -> Variant:
	network.batch_size = 4
	network.epochs = 1
	network.train(data, targets)
	if await network.finished:
		return network.get_loss_history()
	return network.get_last_error()


func _row(width: int) -> PackedFloat32Array:
	return range(width).map(func(index): return index % 3)
