extends "network_case.gd"
## What imported models are given and give back, on every executor. onnx_files.py makes them.

const LARGE := 123456789

var has_python: bool


func test_all(chosen, python):
	device = chosen
	has_python = python == "True"
	await run_all("that_")


func open(model_name: String):
	check_equal(network.load_model("res://%s.kpmodel" % model_name), OK)


func check_run_fails(inputs: Dictionary, pattern: String):
	check_equal(network.run(inputs), {})
	check_logged(network, pattern)


func check_exact_or_refused(inputs: Dictionary, wanted: Array):
	if has_python:
		check_equal(network.run(inputs), {"y": PackedInt64Array(wanted)})
	else:
		check_run_fails(inputs, "beyond ±16,777,215")


func that_a_constant_is_not_the_prediction():
	open("constant_first")
	check_close(network.predict([[1, 1], [-1, -1]]), [-0.5, 0.5])
	var wanted := {"version": PackedFloat32Array([3]), "y": PackedFloat32Array([-0.5])}
	check_equal(network.run({"x": [1, 1]}), wanted)


func that_large_inputs_are_exact_or_refused():
	open("successor")
	for given in [
		LARGE,
		[LARGE],
		[[LARGE]],
		[float(LARGE)],
		[PackedInt32Array([LARGE])],
		PackedInt32Array([LARGE]),
		PackedInt64Array([LARGE]),
		PackedFloat64Array([LARGE]),
		{"values": [LARGE], "shape": [1, 1]},
	]:
		check_exact_or_refused({"x": given}, [LARGE + 1])
	check_exact_or_refused({"x": [1, 2, 3, -(1 << 59) - 3]}, [2, 3, 4, -(1 << 59) - 2])
	# The refused row is still in the plan, just past these.
	check_equal(network.run({"x": [5, 6, 16777214]}), {"y": PackedInt64Array([6, 7, 16777215])})
	check_run_fails({"x": PackedFloat32Array([LARGE])}, "16,777,215")
	check_run_fails({"x": [1.5]}, "1\\.5")
	check_run_fails({"x": [1.0, (1 << 59) + 1]}, "mixes floats")
	open("larger")
	check_exact_or_refused({"x": [Vector2i(LARGE, LARGE + 1)]}, [LARGE + 1])


func that_large_values_on_the_way_are_exact_or_refused():
	open("gap")
	check_equal(network.run({"x": [3, 4]}), {"y": PackedInt64Array([3, 4])})
	check_exact_or_refused({"x": [3, 11111]}, [3, 11111])
	check_close(network.predict([[3], [4]]), [3, 4])
	if has_python:
		check_close(network.predict([[3], [11111]]), [3, 11111])
	else:
		check_equal(network.predict([[3], [11111]]), PackedFloat32Array())
		check_logged(network, "row 1")
	check_equal(network.predict([LARGE]), PackedFloat32Array())
	check_logged(network, "16,777,215|row 0")


func that_what_needs_no_digits_is_not_refused():
	open("passing")
	var wanted := {"y": PackedFloat32Array([LARGE]), "same": PackedInt64Array([LARGE])}
	check_equal(network.run({"x": [LARGE]}), wanted)


func that_an_output_is_not_changed_to_fit_godot():
	if has_python:
		open("wide")
		check_equal(network.run({"x": [0.1]}), {"y": PackedFloat32Array([0.2])})
		check_run_fails({"x": [LARGE]}, "holds 246913578")


func that_nested_arrays_must_fit_the_shape():
	open("blocks")
	var doubled := {"y": PackedFloat32Array([2, 4, 6, 8, 10, 12])}
	for given in [
		[[[1, 2, 3], [4, 5, 6]]],
		[[1, 2, 3], Vector3(4, 5, 6)],
		[PackedVector3Array([Vector3(1, 2, 3), Vector3(4, 5, 6)])],
		[[Vector2(1, 2), 3, 4, 5.0, 6]],
		[PackedFloat32Array([1, 2, 3, 4, 5, 6])],
	]:
		check_equal(network.run({"x": given}), doubled)
	check_run_fails({"x": [[1, 2], [3, 4], [5, 6]]}, r"shape \[3, 2\]")
	check_run_fails({"x": {"values": range(6), "shape": [1, 3, 2]}}, r"shape \[1, 3, 2\]")
	check_run_fails({"x": {"values": range(12), "shape": [1, 2, 3]}}, "12 values")
	check_run_fails({"x": [[1, 2, 3, 4], [5, 6]]}, "ragged")
	check_run_fails({"x": [[1, 2, 3], [4, 5, null]]}, "type Nil")
	check_run_fails({"x": []}, "empty")


func that_nested_arrays_give_free_lengths():
	if has_python:
		open("turning")
		var turned := {"y": PackedFloat32Array([0, 3, 1, 4, 2, 5])}
		check_equal(network.run({"x": [[0, 1, 2], [3, 4, 5]]}), turned)
		check_equal(await network.run_async({"x": [Vector3(0, 1, 2), Vector3(3, 4, 5)]}), turned)
