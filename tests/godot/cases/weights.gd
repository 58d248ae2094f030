extends "network_case.gd"
## Models with large weights, in each format and on every executor. test_weights.py makes them.

var answers: Dictionary


func test_all(chosen, pattern):
	device = chosen
	answers = JSON.parse_string(FileAccess.get_file_as_string("res://answers.json"))
	await run_all(pattern)


func test_imported():
	answers = JSON.parse_string(FileAccess.get_file_as_string("res://answers.json"))
	renew()
	for format in ["float32", "int4"]:
		network.model = load("res://%s.onnx" % format)
		check_scores(format, 1)
	check(network.model.content.size() < 90_000, "the import is small")
	check_equal(network.run({"ids": range(5)}), {})
	check_logged(network, "batch.* 4")


func check_scores(model_name: String, rows: int):
	var wanted := PackedFloat32Array(answers[model_name])
	var found: Variant = network.run({"ids": range(rows)}).get("scores", [])
	check_close(found, wanted.slice(0, wanted.size() / 5 * rows), 1e-3)


func that_each_format_gives_kpcores_numbers():
	for format in ["float16", "int8", "int4"]:
		check_equal(network.load_model("res://%s.kpmodel" % format), OK)
		check_scores(format, 1)


func that_models_of_one_architecture_keep_their_own_weights():
	for model_name in ["int4", "other", "int4"]:
		check_equal(network.load_model("res://%s.kpmodel" % model_name), OK)
		check_scores(model_name, 5)


func that_compressed_weights_cannot_be_trained():
	check_equal(network.load_model("res://int8.kpmodel"), OK)
	await check_refused([[0], [1]], [0, 1], 'Weights to "float32" in the Import dock')


func when_large_that_plans_share_one_copy():
	check_equal(network.load_model("res://large.kpmodel"), OK)
	# The blocking call overtakes a paced upload, and must not find the weights half sent.
	var paced := network.run_async({"ids": range(5)})
	await frames(2)
	check_scores("large", 1)
	check_close((await paced).scores, answers.large, 1e-3)
	var rd: RenderingDevice = load(SERVICE).shared().executors.renderer()._local.rd
	var used := rd.get_memory_usage(RenderingDevice.MEMORY_BUFFERS)
	check(used > 4 << 20 and used < 8 << 20, "%d bytes hold the weights once" % used)


func when_vast_that_both_ends_of_the_table_are_read():
	check_equal(network.load_model("res://vast.kpmodel"), OK)
	var found: PackedFloat32Array = network.run({"ids": [3, 50256]}).scores
	check_equal(found.size(), answers.vast.size())
	var worst := 0.0
	for index in found.size():
		worst = maxf(worst, absf(found[index] - answers.vast[index]))
	check(worst < 1e-2, "the scores differ by %s" % worst)


func when_large_that_new_weights_reach_every_plan():
	network.model = Layers.mlp([1024, 1100, 2], "tanh")
	network.normalize = false
	network.epochs = 1
	network.batch_size = 2
	var row := range(1024).map(func(index): return sin(index))
	var before := network.predict([row, row])
	check_close(network.predict([row]), before.slice(0, 2))
	await learn([row, row], [[5.0, 5.0], [5.0, 5.0]])
	var after := network.predict([row])
	check(absf(after[0] - before[0]) > 0.01, "the weights changed")
	check_close(network.predict([row, row]), after + after)
	network.device = "cpu"
	check_close(network.predict([row]), after, 1e-3)
