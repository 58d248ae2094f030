extends "network_case.gd"
## ONNX models in KomputeNetwork. onnx_files.py makes them.

const ROW := [1, 2, 3, 4, 5]


func test_imported():
	renew()
	network.model = load("res://renamed.onnx")
	check_equal(network.model.get_inputs(), {"hidden/0": [-1], "obs": [-1, 5]})
	check_equal(network.model.get_outputs(), {"output": [-1, 5], "state_outs": [-1]})
	check_equal(network.model.get_parameter_count(), 30)
	check_equal(network.model.get_layer_summaries().size(), 2)
	check_equal(network.predict(ROW), PackedFloat32Array(ROW))
	check(await network.load_model_async("res://pair.onnx"), "the import stands in for the file")
	check_equal(network.model.get_inputs().keys(), ["place", "count"])


func test_other_peoples_models(folder):
	renew()
	var answers: Dictionary = JSON.parse_string(FileAccess.get_file_as_string("res://answers.json"))
	for file in answers:
		check(await network.load_model_async(folder.path_join(file)), file)
		check_close(network.predict(answers[file][0]), answers[file][1], 2e-3)


func that_a_policy_runs_from_observations_alone():
	for path in ["res://policy.onnx", "res://renamed.onnx"]:
		check_equal(network.load_model(path), OK)
		check_equal(network.predict([ROW, ROW]), PackedFloat32Array(ROW + ROW))
		check_equal(network.run({"obs": ROW}).output, PackedFloat32Array(ROW))
	check_equal(network.load_model("res://recurrent.onnx"), OK)
	check_equal(network.run({"obs": ROW}), {})
	check_logged(network, "memory")
	check_equal(network.run({"obs": ROW, "memory": ROW}).output[4], 10.0)


func that_inputs_and_outputs_go_by_name():
	check(await network.load_model_async("res://pair.onnx"), "it loads")
	var inputs := {"count": PackedInt32Array([2, -1]), "place": [Vector2(1, 2), Vector2(3, 4)]}
	var wanted := {"scaled": PackedFloat32Array([2, 4, -3, -4]), "best": PackedInt64Array([1, 0])}
	check_equal(network.run(inputs), wanted)
	var answer := network.run_async(inputs)
	inputs.place[0] = Vector2.ZERO
	check_equal(await answer, wanted)
	for item in [
		[{"plaice": [1, 2], "count": 1}, "plaice"],
		[{"place": [1, 2, 3], "count": 1}, '"place" has 3 values'],
		[{"place": "north", "count": 1}, '"place" cannot be used'],
		[{"place": {"values": [1, 2]}, "count": 1}, '"shape"'],
	]:
		check_equal(network.run(item[0]), {})
		check_logged(network, item[1])
	check(await network.load_model_async("res://free.onnx"), "it loads")
	var turned := network.run({"image": {"values": range(6), "shape": [2, 3]}})
	check_equal(turned, {"turned": PackedFloat32Array([0, 3, 1, 4, 2, 5])})
	check_equal(network.run({"image": range(6)}), {})
	check_logged(network, "with every length")


func that_an_imported_model_is_fine_tuned_and_saved():
	network.load_model("res://policy.onnx")
	await learn([ROW], [[0, 0, 0, 0, 0]])
	check_equal(network.save_model("user://tuned.kpmodel"), OK)
	check(await network.load_model_async("user://tuned.kpmodel"), "it loads")
	check_close(network.predict(ROW), [0, 0, 0, 0, 0], 0.5)


func that_a_failed_load_changes_nothing():
	var before := network.predict(CORNERS)
	var whole := FileAccess.get_file_as_bytes("res://policy.onnx")
	FileAccess.open("user://cut.onnx", FileAccess.WRITE).store_buffer(whole.slice(0, 99))
	for item in [
		["user://cut.onnx", "cut.onnx"],
		["user://absent.onnx", "Could not open"],
		["res://logistic.kpmodel", "not a network"],
	]:
		check_equal(await network.load_model_async(item[0]), false)
		check_logged(network, item[1])
		check_equal(network.predict(CORNERS), before)


func that_freeing_the_node_ends_the_await():
	var answer := network.load_model_async("res://policy.onnx")
	network.free()
	check_equal(await answer, false)
