extends "defaults_case.gd"
## Pixels, hit points and gold, as they are.


func that_raw_features_are_learned():
	await learn.callv(encounters(500))
	var later := encounters(300)
	check_accuracy(network, later[0], later[1], 0.96)
	check_equal(network.save_model("user://raw.kpmodel"), OK)
	var before := network.predict(later[0])
	await start_afresh()
	check_equal(network.load_model("user://raw.kpmodel"), OK)
	check_close(network.predict(later[0]), before)


func that_targets_come_back_in_their_own_units():
	var rows: Array = encounters(500)[0]
	var gold := rows.map(func(row): return [50000 + 20 * row[0], row[2] / 1000])
	await learn(rows, gold)
	var outputs := Array(network.predict(rows))
	for column in 2:
		var found := range(column, 1000, 2).map(outputs.get)
		var score := r_squared(found, gold.map(func(pair): return pair[column]))
		check(score > 0.98, "R² is %s" % score)


func that_data_near_unit_range_is_left_alone():
	var rows := unit_rows(100)
	var labels := rows.map(func(row): return int(row[0] > row[1]))
	# A feature that is seldom on has a small spread, and is of unit range all the same.
	for index in rows.size():
		rows[index][-1] = 0.25 if index % 20 == 0 else 0.0
	var contents := []
	for choice in ["auto", false]:
		await start_afresh()
		network.epochs = 5
		network.normalize = choice
		await learn(rows, labels)
		contents.append(network.model.content)
	check(contents[0] == contents[1], "the two models are the same")


func that_false_turns_it_off():
	network.normalize = false
	network.epochs = 1
	await learn.callv(encounters(100))
	check("input.mean" not in _tensors(network.model.content), "it has no statistics")


func that_a_model_that_began_with_two_samples_catches_up():
	var dataset := Dataset.new()
	dataset.add([500, 300, 100, 0], "fight")
	dataset.add([499.5, 300, 99, 0], "flee")
	await learn(dataset)
	dataset.add_batch.callv(encounters(500))
	await learn(dataset)
	var later := encounters(300)
	check_accuracy(network, later[0], later[1], 0.95)


func that_a_training_follows_samples_that_outgrow_its_first():
	var dataset := Dataset.new()
	dataset.add_batch([[1, 0, 0, 0], [0, 1, 0, 0]], ["fight", "flee"])
	await learn_forever(dataset)
	var more := encounters(500)
	dataset.add_batch.callv(more)
	while network._host().training.is_behind():
		await network.progress
	await network.progress
	var epoch := network.get_loss_history().size()
	while network.get_loss_history().size() < epoch + 100:
		await network.progress
	network.cancel()
	check_accuracy(network, more[0], more[1], 0.96)


func that_data_that_grow_a_little_at_a_time_are_followed_however_far():
	network.model = Layers.mlp([4, 32, 1])
	network.epochs = 20
	for doublings in 16:
		var rows := unit_rows(300).map(func(row): return [row[0] * 2 ** doublings] + row.slice(1))
		var gold := rows.map(func(row): return 3 * row[0])
		await learn(rows, gold)
		var score := r_squared(network.predict(rows), gold)
		check(score > 0.97, "R² is %s after %d doublings" % [score, doublings])


func that_new_statistics_change_no_prediction():
	var data := encounters(200)
	var gold: Array = data[0].map(func(row): return [row[0] + 1000, row[2]])
	network.epochs = 10
	await learn(data[0], gold)
	var before := network.predict(data[0].slice(0, 10))
	var earlier := network.model.content
	network.epochs = 1
	network.learning_rate = 1e-12
	var farther: Array = data[0].map(func(row): return [5 * row[0], row[1] + 4000] + row.slice(2))
	await learn(farther, gold.map(func(pair): return [6 * pair[0], pair[1]]))
	check_close(network.predict(data[0].slice(0, 10)), before, 0.05)
	for name in ["input.mean", "target.mean"]:
		var latest: PackedByteArray = _tensors(network.model.content)[name].data
		check(_tensors(earlier)[name].data != latest, name + " follows")


func that_a_stray_value_spoils_nothing():
	var data := encounters(500)
	await learn(data[0] + [[999999, 0, 0, 0]], data[1] + ["fight"])
	check_accuracy(network, data[0], data[1], 0.96)
	var labels: Array = data[0].map(func(row): return int(row[0] < 400))
	await fit(data[0] + [[999999, 0, 0, 0]], labels + [0])
	check_accuracy(model, data[0], labels, 0.98)


func that_a_few_pixels_between_two_positions_decide_the_class():
	var rows := unit_rows(500).map(func(row): return [500 * row[0], 500 * row[0] + 3 * row[1]])
	var labels := rows.map(func(row): return int(row[1] > row[0]))
	await fit(rows.slice(0, 300), labels.slice(0, 300))
	check_accuracy(model, rows.slice(300), labels.slice(300), 0.97)


func that_timestamps_that_span_a_minute_keep_their_detail():
	var rows := unit_rows(300).map(func(row): return [1.8e9 + 30 * row[0]] + row.slice(1))
	var labels := rows.map(func(row): return int(row[0] > 1.8e9 + 5))
	for learner in [network, model]:
		await teach(learner, rows, labels)
		check_accuracy(learner, rows, labels, 0.97)
	var dataset := Dataset.new()
	dataset.add_batch(rows, labels)
	check_equal(dataset.save_file("user://times.kpdata"), OK)
	check_equal(dataset.load_file("user://times.kpdata"), OK)
	network.model.clear_weights()
	await learn(dataset)
	check_accuracy(network, rows, labels, 0.97)


func that_a_training_that_diverges_leaves_the_model_as_it_was():
	var rows := unit_rows(200)
	var targets := rows.map(func(row): return [2 * row[0], row[1]])
	network.optimizer = "sgd"
	network.normalize = false
	network.epochs = 20
	await learn(rows, targets)
	var before := network.predict(rows[0])
	for factor in [100, 1000]:
		var larger := rows.map(func(row): return row.map(func(value): return factor * value))
		await check_refused(larger, targets, "Training diverged")
		check_equal(network.predict(rows[0]), before)
	network.normalize = "auto"
	network.epochs = 100
	var wider := rows.map(func(row): return row.map(func(value): return 100 * value))
	await learn(wider, targets)
	var score := r_squared(network.predict(wider), targets.reduce(func(all, own): return all + own))
	check(score > 0.97, "R² is %s" % score)


func that_training_again_in_every_frame_still_learns():
	var data := encounters(300)
	var dataset := Dataset.new()
	dataset.add_batch.callv(data)
	for frame in 3000:
		network.train(dataset)
		OS.delay_msec(16)
		await frames(1)
		if network.model.content:
			break
	check(not network.model.content.is_empty(), "some training got as far as new weights")
	network.cancel()


func that_memory_follows_the_samples_and_not_the_capacity():
	var dataset := Dataset.new()
	dataset.capacity = (1 << 31) - 1
	dataset.add_batch.callv(encounters(50))
	network.epochs = 2
	await learn(dataset)


func _tensors(content: PackedByteArray) -> Dictionary:
	var files: Script = load("res://addons/kompute/files/files.gd")
	return files.unpack(files.MODEL, content, "It").value.tensors


## test_defaults.py supplies the data, and scores the answers.
func test_tables(outputs: String):
	device = "auto"
	var answers := []
	for table in JSON.parse_string(FileAccess.get_file_as_string("res://tables.json")):
		await start_afresh()
		network.model = Layers.mlp([table.rows[0].size(), 100, int(outputs)])
		await learn(table.rows, table.targets)
		var predict := network.predict if outputs == "1" else network.predict_classes
		answers.append_array(predict.call(table.held_out))
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers))
