extends "case.gd"
## Upsets busy nodes in a seeded order, and then quits while they train.

const Subject := preload("churn_subject.gd")
const UPSETS := ["free", "queue_free", "free_on_signal", "take_out", "change_scene", "pause"]
const MOST_BYSTANDERS := 2

var _random := RandomNumberGenerator.new()
var _device: String
var _kinds: Array
var _subjects: Array[Subject] = []
var _empty_scene := PackedScene.new()
var _plot: Control


## The last of the upsets is the quit.
func test_upsets(device: String, chosen_seed: String, upsets: String, kinds: String):
	_device = device
	_kinds = kinds.split(",")
	_random.seed = int(chosen_seed)
	model.free()
	_plot = load(Subject.NODES % "loss_plot").new()
	# The font would cache an object for each number that is drawn.
	_plot.title = ""
	add_child(_plot)
	var root := Node.new()
	_empty_scene.pack(root)
	root.free()
	if int(upsets) > 1:
		await _upset_many_times(int(upsets) - 1)
	for kind in _kinds:
		_add(kind)
	await _a_while(_pick(_subjects))
	get_tree().paused = _random.randf() < 0.3
	check(_subjects.all(func(subject): return subject.faults.is_empty()), "the game quits now")


## Their hosts are still being compiled, and one may be needed meanwhile.
func test_quitting_at_once(chosen_seed: String):
	_random.seed = int(chosen_seed)
	for kind in ["network", "brain", "shader"]:
		add_child(load(Subject.NODES % kind).new())
	await frames(_random.randi_range(0, 2))
	check_equal(get_children().map(func(node): return node.get_last_error()), ["", "", "", ""])
	if _random.randf() < 0.5:
		get_child(-1).set_buffer(0, PackedFloat32Array([1]))


func _upset_many_times(count: int):
	for kind in _kinds:
		await _until_progress(_add(kind))
	_use_a_summator()
	# Whatever is made once and kept, by Godot or the addon, must be there before the count.
	await _change_scene(null)
	var before := await _census()
	for turn in count:
		await _upset_once(turn)
	check_equal(await _census(), before)


func _upset_once(turn: int):
	var subject := _add(_pick(_kinds))
	await _a_while(subject)
	_use_a_summator()
	while _random.randf() < 0.3:
		if _random.randf() < 0.5:
			subject.stop()
			await frames(_random.randi_range(0, 2))
		subject.begin()
		await frames(_random.randi_range(0, 2))
	var upset: String = _pick(UPSETS)
	print("UPSET %d: %s, %s" % [turn, subject.kind, upset])
	await call("_" + upset, subject)
	await _retire(MOST_BYSTANDERS)


func _free(subject: Subject):
	subject.node.free()


func _queue_free(subject: Subject):
	subject.node.queue_free()


func _free_on_signal(subject: Subject):
	subject.node.finished.connect(subject.node.queue_free.unbind(1))
	if subject.learns:
		subject.node.progress.connect(subject.node.queue_free.unbind(2))


func _take_out(subject: Subject):
	subject.node.get_parent().remove_child(subject.node)
	await frames(_random.randi_range(0, 3))
	# Here it outlives the scene.
	add_child(subject.node)


func _change_scene(_subject: Subject):
	get_tree().change_scene_to_packed(_empty_scene)
	await get_tree().scene_changed


func _pause(subject: Subject):
	get_tree().paused = true
	await frames(_random.randi_range(0, 3))
	subject.stop()
	await _settle(subject)
	get_tree().paused = false


# Its calls block, so nothing can come in the middle of one. It might still leak.
func _use_a_summator():
	if _device != "vulkan":
		return
	var summator: Node = load(Subject.NODES % "summator").new()
	summator.add(2)
	check_equal(summator.get_total(), 2.0)
	summator.list_devices_async()
	summator.free()


func _add(kind: String) -> Subject:
	var subject := Subject.new(kind, _device, _random)
	get_tree().current_scene.add_child(subject.node)
	if subject.learns:
		_plot.source = subject.node
	subject.begin()
	_subjects.append(subject)
	return subject


func _a_while(subject: Subject):
	if _random.randf() < 0.5:
		await _until_progress(subject)
	await frames(_random.randi_range(0, 3))


func _until_progress(subject: Subject):
	while not subject.has_progressed:
		await frames(1)


# A call that never ends hangs here, and the harness's time limit reports it.
func _settle(subject: Subject):
	while not subject.is_settled():
		await frames(1)


# Closes the accounts of all but the latest subjects, which go on working beside the next.
func _retire(spared: int):
	while _subjects.size() > spared:
		var subject: Subject = _subjects.pop_front()
		if subject.is_alive():
			subject.stop()
		await _settle(subject)
		await frames(1)
		if is_instance_valid(subject.node):
			check_equal(subject.finished, subject.begun)
			subject.node.free()
		check(subject.faults.is_empty(), [subject.kind, subject.faults])


# What Godot and the back end hold once every subject is gone.
func _census() -> Dictionary:
	await _retire(0)
	var service: RefCounted = load(SERVICE).shared()
	for turn in 3:
		while not service.workers.is_idle():
			await frames(1)
		await frames(5)
	# The pool keeps its threads, each of which is an object.
	var threads: int = service.workers._threads.size()
	check(threads < 24, threads)
	var found := {
		"Godot's objects": Performance.get_monitor(Performance.OBJECT_COUNT) - threads,
		"monitors": Performance.get_custom_monitor_names().size(),
		"trainings": service._trainings.size(),
	}
	if _device != "renderer":
		return found.merged(ask_python("census.count"))
	var renderer: RefCounted = service.executors.renderer()
	for device in [renderer._main, renderer._local]:
		# Kernels are kept for reuse, and the first of a kind may be needed at any turn.
		found["Godot's objects"] -= 2 * device.pipelines._kernels.size()
		found[device] = device._owned.size()
	return found


func _pick(choices: Array) -> Variant:
	return choices[_random.randi() % choices.size()]
