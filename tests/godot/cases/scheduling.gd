extends "network_case.gd"
## Who goes when. test_scheduling.py supplies small.kpmodel and large.kpmodel.

const Base := preload("res://addons/kompute/nodes/kompute_node.gd")
const Pace := preload("res://addons/kompute/executors/pace.gd")
const Scheduler := preload("res://addons/kompute/executors/scheduler.gd")
const Subject := preload("churn_subject.gd")


func test_the_frames_time_is_shared_in_turns():
	var gpu := Scheduler.new(true)
	var paces := [2.0, 2.0, 2.0].map(_pace)
	var tickets := paces.map(gpu.ask)
	check_equal(_granted(tickets), [2.0, 2.0, -1.0])
	for index in 2:
		gpu.settle(tickets[index], 1.9)
		tickets[index] = gpu.ask(paces[index])
	check_equal(_granted(tickets), [-1.0, -1.0, -1.0])
	gpu.begin_frame()
	check_equal(_granted(tickets), [2.0, -1.0, 2.0])
	# What one has left over goes to the next, and a turn that is still running counts.
	gpu.settle(tickets[2], 0.5)
	check_equal(tickets[1].granted_ms, 1.5)
	gpu.begin_frame()
	check_equal(gpu.ask(_pace(2.0)).granted_ms, -1.0)

	gpu = Scheduler.new(true)
	check_equal(_granted([10.0, 2.0].map(_pace).map(gpu.ask)), [10.0, -1.0])

	ProjectSettings.set_setting(Scheduler.SETTING, 6.0)
	gpu = Scheduler.new(true)
	tickets = [2.0, 2.0, 2.0, 2.0].map(_pace).map(gpu.ask)
	gpu.begin_frame()
	check_equal(_granted(tickets), [2.0, 2.0, 2.0, -1.0])
	tickets[3].pace.is_cancelled = true
	gpu.begin_frame()
	check_equal(tickets[3].granted_ms, 0.0)


func test_many_nodes_all_advance(chosen: String):
	device = chosen
	var waiting := {}
	for index in 12:
		var node := new_network()
		add_child(node)
		node.gpu_budget_ms = 2.0
		node.epochs = 0
		node.progress.connect(func(_iteration, _loss): waiting.erase(node))
		node.train(CORNERS, PARITY)
	for turn in 2:
		for node in get_children().slice(1):
			waiting[node] = true
		while waiting:
			await frames(1)
	check(get_children().slice(1).all(func(node): return node.is_training()), "none has ended")


func test_a_short_prediction_overtakes_a_long_one(chosen: String, rows: String):
	device = chosen
	var nodes := [new_network(), new_network()]
	var answered := []
	for index in 2:
		add_child(nodes[index])
		check_equal(nodes[index].load_model("res://%s.kpmodel" % ["large", "small"][index]), OK)
		check(await nodes[index].prepare_async(), "it is ready")
	var many := PackedFloat32Array()
	many.resize(2 * int(rows))
	nodes[0].run_async({"x": many}).connect(func(outputs): answered.append(outputs.y.size()))
	await frames(1)
	for turn in 3:
		answered.append((await nodes[1].run_async({"x": [0, 1]})).y.size())
	while answered.size() < 4:
		await frames(1)
	check_equal(answered, [2, 2, 2, 2 * int(rows)])


## Another thread keeps the compiler's lock, so a call that waited for it would hang.
func test_first_calls_do_not_wait_for_the_compiler():
	model.free()
	var go := Semaphore.new()
	var held := Semaphore.new()
	var holder := Thread.new()
	holder.start(_hold_the_compiler.bind(held, go))
	held.wait()
	renew()
	var rows := CORNERS.duplicate(true)
	network.epochs = 0
	network.train(rows, PARITY)
	network.cancel()
	check(not network.is_training(), "it is cancelled")
	network.epochs = 60
	network.train(rows, PARITY)
	check(network.is_training(), "it has begun")
	network.epochs = 1
	rows.clear()
	var answers := []
	network.predict_async([0, 0]).connect(func(outputs): answers.append(outputs.size()))
	var shader: Node = load(Subject.NODES % "shader").new()
	add_child(shader)
	shader.code = Subject.SHADER.replace("sin(a[0])", "1")
	check(shader.set_buffer(0, PackedFloat32Array([1])), "it takes a buffer")
	shader.run_async(1).connect(answers.append)
	check(shader.is_running(), "it runs")
	var brain: Node = Subject.new("brain", "cpu", RandomNumberGenerator.new()).node
	add_child(brain)
	await frames(5)
	check(brain.get_agent_count() > 0 and brain.get_decision_count() == 0, "agents wait")
	check_equal([events, answers, network.get_labels()], [[], [], PackedStringArray()])
	go.post()
	holder.wait_to_finish()
	while network.is_training() or answers.size() < 2 or brain.get_decision_count() == 0:
		await frames(1)
	check_equal(events, [false, "trained", true])
	check_equal(network.get_loss_history().size(), 60)
	check(answers.has(3) and answers.has(true), answers)


func test_a_node_freed_before_its_host_compiles_ends_every_await():
	renew()
	network.train(CORNERS, PARITY)
	var answers := []
	network.predict_async([0, 0]).connect(func(outputs): answers.append(outputs.size()))
	check(not network._has_host(), "the calls wait")
	network.queue_free()
	check_equal(await network.finished, false)
	while answers.is_empty():
		await frames(1)
	check_equal(answers, [3])


func _hold_the_compiler(held: Semaphore, go: Semaphore):
	Base._compiling.lock()
	held.post()
	go.wait()
	Base._compiling.unlock()


func _pace(budget_ms: float) -> Pace:
	var pace := Pace.new()
	pace.budget_ms = budget_ms
	return pace


func _granted(tickets: Array) -> Array:
	return tickets.map(func(ticket): return ticket.granted_ms)
