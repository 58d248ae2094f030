extends "network_case.gd"
## Free lengths and carried state. test_lengths.py lists the calls and ONNX Runtime's answers.


func test_all(chosen):
	device = chosen
	var scripts: Array = JSON.parse_string(FileAccess.get_file_as_string("res://calls.json"))
	for listed in scripts:
		renew()
		check_equal(network.load_model("res://%s.kpmodel" % listed.model), OK)
		network.carry = listed.carry
		for call in listed.calls:
			_make(call)
	await _that_awaited_calls_keep_their_order()


func test_minilm(least_cosine):
	device = "renderer"
	renew()
	check_equal(network.load_model("res://minilm.kpmodel"), OK)
	for call in JSON.parse_string(FileAccess.get_file_as_string("res://calls.json")):
		var found: PackedFloat32Array = network.run(call.inputs).last_hidden_state
		check_equal(found.size(), call.y.size())
		var sums := PackedFloat64Array([0, 0, 0])
		for index in found.size():
			sums[0] += found[index] * call.y[index]
			sums[1] += found[index] ** 2
			sums[2] += call.y[index] ** 2
		check(sums[0] / sqrt(sums[1] * sums[2]) > float(least_cosine), sums)


func _make(call: Dictionary):
	if "reset" in call:
		network.reset_state()
	var found := network.run(call.inputs)
	if "error" in call:
		check_equal(found, {})
		check_logged(network, call.error)
		return
	check_equal(found.keys(), call.outputs.keys())
	for name in found:
		check_close(found[name], call.outputs[name], 1e-4)


func _that_awaited_calls_keep_their_order():
	renew()
	network.load_model("res://counter.kpmodel")
	network.carry = {"after": "before"}
	var found := []
	for x in [1, 10, 100, 1000]:
		if x == 1000:
			network.reset_state()
		network.run_async({"x": [x]}).connect(func(outputs): found.append(outputs.y[0]))
	check_equal(network.run({"x": [5]}), {})
	check_logged(network, "would overtake")
	check_equal((await network.run_async({"x": [1]})).y[0], -1001.0)
	check_equal(found, [-1.0, -11.0, -111.0, -1000.0])
