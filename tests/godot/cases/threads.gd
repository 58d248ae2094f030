extends "network_case.gd"
## Predictions from several threads at once. test_threads.py supplies sum.kpmodel.

const THREADS := 3
const POOL_TASKS := 3

var _is_over := false
var _threads: Array[Thread] = []
var _group := -1
var _mutex := Mutex.new()
var _answers := 0
var _wrong := []


func test_all(chosen: String):
	await test_first_use(chosen)
	await _networks_in_training()
	await _logistic_regression_in_training()
	await _a_failure_is_reported_on_the_main_thread()


## Nothing has been started or compiled, and the main thread does not help.
func test_first_use(chosen: String):
	device = chosen
	var nodes := _networks_of_one_model()
	_start(
		func(own: float) -> bool:
			var node: Network = nodes[int(own) % 2]
			return (
				node.predict(PackedFloat32Array([own, 1])) == PackedFloat32Array([4, own + 1])
				and node.predict([[own, 2]]) == PackedFloat32Array([4, own + 2])
				and node.run({"x": [own, 3]}).get("y") == PackedFloat32Array([4, own + 3])
				and node.predict_classes([own, 0])[0] == ("high" if own > 4 else "low")
				and node.predict_proba([own, 4 - own]) == PackedFloat32Array([0.5, 0.5])
			)
	)
	while _answers < 60:
		OS.delay_msec(1)
	_join()


func _networks_in_training():
	var nodes := _networks_of_one_model()
	network = nodes[0]
	_start(func(own: float) -> bool: return _is_affine(nodes[int(own) % 2], own))
	for turn in 3:
		await learn_forever(CORNERS, [0, 1, 1, 0])
		await _more_answers()
		network.cancel()
		await network.finished
		network.epochs = 2
		await learn(CORNERS, [0, 1, 1, 0])
	_join()
	var learned := network.predict([1, 1])
	check(learned != PackedFloat32Array([4, 2]), "the weights have changed")
	_start(func(own: float) -> bool: return nodes[int(own) % 2].predict([1, 1]) == learned)
	await _more_answers()
	_join()


func _logistic_regression_in_training():
	model.device = device
	await train_forever(model)
	_start(
		func(own: float) -> bool:
			var index := int(own) % 3
			return model.predict([centres()[index] * 10]) == PackedInt32Array([index])
	)
	for turn in 2:
		await _more_answers()
		await train_forever(model)
	model.cancel()
	await _more_answers()
	_join()


func _a_failure_is_reported_on_the_main_thread():
	renew()
	network.model = null
	network.failed.connect(func(_message): check(Thread.is_main_thread(), "on the main thread"))
	_start(func(_own: float) -> bool: return network.predict([1, 1]).is_empty())
	await network.failed
	_join()
	check_logged(network, "^KomputeNetwork /root/Case/Network: It has no model")


# Whatever the weights are by now, one set of them must answer all the rows of a call.
func _is_affine(node: Network, own: float) -> bool:
	var y := node.predict(PackedFloat32Array([0, 0, 1, 0, own, 0]))
	return y.size() == 6 and absf(y[5] - y[1] - own * (y[3] - y[1])) < 1e-3


func _networks_of_one_model() -> Array[Network]:
	var nodes: Array[Network] = [new_network(), new_network()]
	var shared := Layers.new()
	shared.load_file("res://sum.kpmodel")
	for node in nodes:
		node.model = shared
		add_child(node)
	return nodes


# Each thread has a number of its own, so that it can tell its answers from the others'.
func _start(is_right: Callable):
	_is_over = false
	_answers = 0
	for index in THREADS:
		_threads.append(Thread.new())
		_threads[-1].start(_repeat.bind(POOL_TASKS + index, is_right))
	_group = WorkerThreadPool.add_group_task(_repeat.bind(is_right), POOL_TASKS, -1, true)


func _repeat(index: int, is_right: Callable):
	while not _is_over:
		var was_right: bool = is_right.call(index + 0.5)
		_mutex.lock()
		_answers += 1
		if not was_right:
			_wrong.append(index)
		_mutex.unlock()
		OS.delay_usec(200)


func _more_answers():
	var wanted := _answers + 30
	while _answers < wanted:
		await frames(1)


func _join():
	_is_over = true
	WorkerThreadPool.wait_for_group_task_completion(_group)
	while _threads:
		_threads.pop_back().wait_to_finish()
	check_equal(_wrong, [])
