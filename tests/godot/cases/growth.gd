extends "network_case.gd"
## Each `_job_` function does work of a size. test_growth.py compares what two sizes cost.

const Probe := preload("probe.gd")
const Floats := preload("res://addons/kompute/values/floats.gd")


func test_costs(jobs):
	device = "auto"
	var costs := {}
	# The peak cannot be reset, so the memory in use is brought up to it.
	var ballast := []
	for job in jobs.split(","):
		costs[job] = []
		# The first turn compiles scripts and kernels.
		for size in [1, 1, 10]:
			renew()
			await frames(3)
			while OS.get_static_memory_usage() + 4096 < OS.get_static_memory_peak_usage():
				ballast.append(PackedByteArray())
				ballast[-1].resize(
					(OS.get_static_memory_peak_usage() - OS.get_static_memory_usage()) / 2
				)
			var before := [Probe.statements, OS.get_static_memory_usage()]
			await call("_job_" + job, size)
			var bytes: int = OS.get_static_memory_peak_usage() - before[1]
			costs[job].append({"statements": Probe.statements - before[0], "bytes": bytes})
			await frames(1)
		costs[job].pop_front()
	FileAccess.open("res://costs.json", FileAccess.WRITE).store_string(JSON.stringify(costs))


func test_many_labels():
	var dataset := Dataset.new()
	check_equal(dataset.load_file("res://labels.kpdata"), OK)
	var labels := dataset.get_labels()
	check_equal(dataset.add_batch(_zeros(labels.size()), labels), OK)
	check_equal([dataset.count_label("199999"), dataset.get_target(-1)], [2, "199999"])
	var samples := dataset._latest(dataset.size())
	check_equal(samples.labels_new_in(samples), PackedStringArray())


func test_more_rows_than_an_image_has():
	var column := _zeros(Image.MAX_HEIGHT + 1)
	column[0] = 3
	column[-1] = 7
	var bytes := column.to_byte_array()
	var wide := Floats.joined([[bytes, 1, 1]], 2)
	check_equal([wide.size(), wide.decode_float(wide.size() - 4)], [2 * bytes.size(), 7.0])
	check(Floats.columns(wide, 2, 1, 1) == bytes, "the column comes back")


func _job_collecting(size: int):
	var dataset := Dataset.new()
	dataset.ring = true
	dataset.capacity = 100 * size
	for index in 300 * size:
		dataset.add(_zeros(16), str(index))
	check_equal([dataset.save_file("user://set"), dataset.load_file("user://set")], [OK, OK])


func _job_deep(size: int):
	_use("res://deep%d.kpmodel" % size)


func _job_wide(size: int):
	_use("res://wide%d.kpmodel" % size)


func _job_predicting(size: int):
	network.load_model("res://fixtures/baked-v1.kpmodel")
	check_equal(network.predict_proba(_zeros(300 * size)).size(), 200 * size)
	model.load_model("res://fixtures/logistic-v1.kpmodel")
	model.feature_count = 2
	check_equal(model.predict(_zeros(200 * size)).size(), 100 * size)


# Each frame of training costs statements too, so it is stopped at its first report.
func _job_training(size: int):
	network.load_model("res://fixtures/baked-v1.kpmodel")
	network.batch_size = 4
	network.train(_zeros(30_000 * size), _zeros(20_000 * size))
	while network.is_training() and network.get_device_used().is_empty():
		await frames(1)
	check_equal(network.get_device_used(), "renderer")
	network.cancel()
	await network.finished


func _use(path: String):
	check_equal(network.load_model(path), OK)
	check_equal(network.predict(_zeros(4)).size(), 4)
	check_equal(network.save_model("user://model"), OK)


func _zeros(count: int) -> PackedFloat32Array:
	var values := PackedFloat32Array()
	values.resize(count)
	return values
