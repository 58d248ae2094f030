extends "network_case.gd"
## KomputeNetwork's training. Each `that_` function runs once for each device.


func test_all(chosen, pattern := "that_"):
	device = chosen
	await run_all(pattern)
	renew()
	await learn_forever()
	network.predict_async(CORNERS)
	check(network.is_training(), "the game quits while it trains")


func that_it_learns_string_labels():
	var iterations := []
	network.progress.connect(func(iteration, _loss): iterations.append(iteration))
	await learn()
	check_equal(events, ["trained", true])
	check_equal(iterations[-1], 60)
	check(network.get_device_used().begins_with(device), network.get_device_used())
	var losses := network.get_loss_history()
	check(losses.size() == 60 and losses[-1] < losses[0] / 10, losses)
	check_equal(network.get_labels(), PackedStringArray(["same", "other"]))
	check_equal(network.predict_classes(CORNERS), PackedStringArray(PARITY))
	check_equal(await network.predict_classes_async(CORNERS), PackedStringArray(PARITY))
	check_close(network.predict_proba(CORNERS), [1, 0, 0, 1, 0, 1, 1, 0], 0.1)
	check_equal(await network.predict_proba_async(CORNERS), network.predict_proba(CORNERS))
	check_equal(await network.predict_async(CORNERS), network.predict(CORNERS))


func that_the_loss_follows_the_targets():
	await learn(CORNERS, [0, 2, 2, 1])
	check_equal(network.predict_classes(CORNERS), PackedInt32Array([0, 2, 2, 1]))
	network.model = Layers.mlp([2, 16, 1], "tanh")
	await learn()
	check_equal(network.predict_classes(CORNERS), PackedStringArray(PARITY))
	network.model = Layers.mlp([2, 2])
	network.epochs = 200
	network.normalize = true
	await learn([[0, 0], [0, 900], [900, 0]], [Vector2(0, 1), Vector2(1, 0), Vector2(-1, 1)])
	check_close(network.predict(Vector2(900, 900)), [0, 0], 0.02)


func that_samples_and_labels_join_during_training():
	var dataset := Dataset.new()
	dataset.add([0, 0], "near")
	await learn_forever(dataset)
	dataset.add([3, 3], "far")
	dataset.add([-3, 3], "left")
	var wanted := PackedStringArray(["near", "far", "left"])
	while network.predict_classes([[0, 0], [3, 3], [-3, 3]]) != wanted:
		await network.progress
	dataset.add([9, 9], "beyond")
	await network.failed
	check_logged(network, '"beyond" is one too many')
	await network.progress
	check_equal(network.get_labels(), wanted)
	dataset.clear()
	check_equal(await network.finished, false)
	check_equal(network.model.get_labels(), wanted)


func that_a_ring_forgets():
	var dataset := Dataset.new()
	dataset.capacity = 2
	dataset.ring = true
	dataset.add_batch([[1, 1], [1, 1]], ["old", "old"])
	await learn_forever(dataset)
	for turn in 5:
		dataset.add([1, 1], "new")
	while network.get_labels().size() < 2 or network.predict_proba([1, 1])[1] < 0.95:
		await network.progress
	check_equal(events, [])


func that_labels_keep_their_outputs_in_a_later_training():
	await learn()
	var before: PackedFloat32Array = network.get_loss_history()
	await learn([[0, 1], [0, 0]], ["other", "same"])
	check(network.get_loss_history()[0] < before[0] / 10, "it goes on from what it knew")
	check_equal(network.predict_classes([[0, 1], [0, 0]]), PackedStringArray(["other", "same"]))
	network.model.clear_weights()
	await learn()
	check_equal(network.get_loss_history(), before)


func that_the_model_keeps_what_a_cancelled_training_learned():
	var twin := new_network()
	twin.model = network.model
	var untrained := twin.predict(CORNERS)
	await learn_forever()
	check_equal(network.save_model("user://early.kpmodel"), OK)
	network.cancel()
	check_equal(await network.finished, false)
	check(twin.predict(CORNERS) != untrained, "a node that shares the model has learned too")
	check_equal(twin.predict(CORNERS), network.predict(CORNERS))
	check_equal(twin.load_model("user://early.kpmodel"), OK)
	check(twin.model != network.model and twin.predict(CORNERS) != untrained, "it was saved")
	twin.free()


func that_a_second_train_or_a_new_model_cancels():
	await learn_forever()
	network.train(CORNERS, PARITY)
	await network.progress
	network.model = Layers.mlp([2, 5])
	await network.finished
	check_equal(events, [false, false])
	check_equal(network.predict([0, 0]).size(), 5)
	check(network.model.content.is_empty(), "the old weights do not reach the new model")


func that_diverging_keeps_finite_weights():
	network.model = Layers.mlp([2, 8, 1])
	network.optimizer = "sgd"
	network.learning_rate = 1e6
	await check_refused(CORNERS, [1, 2, 3, 4], "diverged")
	check(is_finite(network.predict([0, 1])[0]), "it still predicts")


func that_patience_stops_early():
	var noise := clouds(60)
	seed(1)
	var labels := Array(noise[1])
	labels.shuffle()
	network.validation_share = 0.5
	network.patience = 2
	await learn(noise[0], labels)
	check(network.get_loss_history().size() < 30, network.get_loss_history().size())


func that_freeing_the_node_ends_every_await():
	await learn_forever()
	var answers := []
	network.predict_async([0, 0]).connect(func(outputs): answers.append(outputs.size()))
	network.queue_free()
	check_equal(await network.finished, false)
	while answers.is_empty():
		await frames(1)
	check_equal(answers, [3])


func that_every_train_finishes_once_in_any_order_of_calls():
	network.epochs = 2
	network.save_model("user://any.kpmodel")
	seed(2)
	var begun := 0
	for turn in 60:
		match randi() % 7:
			0, 1:
				network.train(CORNERS, PARITY)
				begun += 1
			2:
				network.cancel()
			3:
				check_equal(network.load_model("user://any.kpmodel"), OK)
			4:
				network.model = Layers.mlp([2, 16, 3], "tanh")
				network.prepare_async()
			_:
				check_equal(network.predict(CORNERS).size(), 12)
				await frames(randi() % 3)
	while network.is_training():
		await network.finished
	var outputs: PackedFloat32Array = await network.predict_async(CORNERS)
	check_equal(events.filter(func(event): return event is bool).size(), begun)
	var twin := new_network()
	twin.model = network.model
	check_equal(twin.predict(CORNERS), outputs)
	twin.free()


func that_a_new_training_may_take_the_model_to_another_back_end():
	await learn_forever()
	while network.predict_classes(CORNERS) != PackedStringArray(PARITY):
		await network.progress
	network.device = "cpu"
	network.epochs = 1
	network.learning_rate = 1e-9
	network.train(CORNERS, PARITY)
	await network.trained
	check_equal(network.get_device_used(), "cpu")
	check_equal(network.predict_classes(CORNERS), PackedStringArray(PARITY))


func that_a_new_precision_reaches_kpcore_and_loses_no_weights():
	await learn_forever()
	_check_precision_in_python("float32")
	network.precision = "mixed"
	check(not await network.finished, "training is cancelled")
	check(not network.model.content.is_empty(), "the model has what was learned")
	network.epochs = 60
	await learn()
	check_equal(network.predict_classes(CORNERS), PackedStringArray(PARITY))
	_check_precision_in_python("mixed")
	if device != "renderer":
		network.precision = "half"
		await check_refused(CORNERS, PARITY, "precision.*half.*mixed")


func _check_precision_in_python(wanted: String):
	if device != "renderer":
		network.predict(CORNERS)
		check_equal(ask_python("census.precisions")[-1], wanted)
