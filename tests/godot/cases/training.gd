extends "case.gd"
## KomputeLogisticRegression's training. Each case runs once for each device.


func test_signals_come_in_order_while_frames_go_on(device):
	model.device = device
	var reports := []
	var first_frame := Engine.get_process_frames()
	model.progress.connect(
		func(iteration, loss):
			reports.append([Engine.get_process_frames(), iteration, loss])
			check_equal(OS.get_thread_caller_id(), OS.get_main_thread_id())
	)
	model.solver = "gd"
	model.iterations = 60
	model.train.callv(clouds(3000))
	check_equal(events, [])
	check(model.is_training(), "training has begun")
	await model.finished
	await frames(3)
	check_equal(endings(), ["trained", true])
	check(not model.is_training(), "training is over")
	check(reports[0][0] > first_frame, "frames go on")
	for index in range(1, reports.size()):
		check(reports[index][0] > reports[index - 1][0], "one report a frame")
		check(reports[index][1] > reports[index - 1][1], "iterations rise")
	check_equal(reports[-1][1], 60)
	check(reports[-1][2] < 0.4, "the loss falls from ln 3")
	check(model.get_loss_history()[0] > model.get_loss_history()[-1], "so does its history")
	check(model.get_device_used().begins_with(device), model.get_device_used())
	check(not model.get_device_reason().is_empty(), "the device has a reason")
	check_equal(model.predict(centres()), PackedInt32Array([0, 1, 2]))


func test_predictions_agree(device):
	model.device = device
	var data := clouds(600)
	await fit(data[0], data[1])
	var labels: PackedInt32Array = model.predict(data[0])
	var chances := model.predict_proba(data[0])
	check_equal(chances.size(), 1800)
	for row in 600:
		var own := Array(chances.slice(row * 3, row * 3 + 3))
		check(absf(own[0] + own[1] + own[2] - 1.0) < 1e-4, "probabilities sum to one")
		check_equal(own.find(own.max()), labels[row])
	check_equal(await model.predict_async(data[0]), labels)
	# To keep to the budget it may take a plan for fewer rows, which rounds differently.
	var paced: PackedFloat32Array = await model.predict_proba_async(data[0])
	var gaps := range(chances.size()).map(func(index): return absf(paced[index] - chances[index]))
	check(gaps.max() < 1e-6, gaps.max())
	check_equal(endings(), ["trained", true])


func test_predicting_during_training_uses_the_latest_weights(device):
	model.device = device
	await fit(centres(), [2, 1, 0])
	model.learning_rate = 0.001
	await train_forever(model)
	var early := model.predict_proba(centres())
	await model.progress
	await model.progress
	check(model.predict_proba(centres())[0] > early[0], "confidence grows")
	check_equal(model.predict(centres()), PackedInt32Array([0, 1, 2]))
	check_equal(await model.predict_async(centres()), PackedInt32Array([0, 1, 2]))
	check(model.is_training(), "training goes on")


func test_a_second_train_cancels_the_first(device):
	model.device = device
	await train_forever(model)
	model.solver = "auto"
	model.iterations = 100
	model.train(ROWS, [7, 7, 7, 8, 8, 8])
	model.train(ROWS, [5, 5, 5, 9, 9, 9])
	check_equal(endings(), [])
	await model.trained
	await frames(3)
	check_equal(endings(), [false, false, "trained", true])
	check_equal(model.predict([[0, 0], [5, 5]]), PackedInt32Array([5, 9]))


func test_cancel_keeps_the_latest_weights(device):
	model.device = device
	model.cancel()
	await train_forever(model)
	events.clear()
	model.cancel()
	model.cancel()
	check_equal(events, [])
	check_equal(await model.finished, false)
	var kept := model.predict_proba(centres())
	await frames(5)
	check_equal(events, [false])
	check_equal(model.predict_proba(centres()), kept)
	check_equal(model.predict(centres()), PackedInt32Array([0, 1, 2]))


func test_a_diverging_rate_keeps_the_last_good_weights(device):
	model.device = device
	await fit()
	var before := model.predict_proba(ROWS)
	model.solver = "gd"
	model.learning_rate = 1e30
	var data := clouds(300)
	await check_training_fails(data[0], data[1], "learning_rate")
	check_equal(model.predict_proba(ROWS), before)


func test_freeing_the_node_ends_every_await(device):
	model.device = device
	await train_forever(model)
	var prediction := model.predict_async(centres())
	model.queue_free()
	var answers := []
	prediction.connect(func(labels): answers.append(labels))
	check_equal(await model.finished, false)
	check(not is_instance_valid(model), "the node is gone")
	while answers.is_empty():
		await frames(1)
	check_equal(answers, [PackedInt32Array([0, 1, 2])])


func test_changing_scene_during_training(device):
	var level := Node.new()
	level.set_script(preload("awaiting_level.gd"))
	get_tree().current_scene.add_child(level)
	level.model.device = device
	await train_forever(level.model)
	var next := PackedScene.new()
	var empty := Node.new()
	next.pack(empty)
	empty.free()
	get_tree().change_scene_to_packed(next)
	await get_tree().scene_changed
	check(not is_instance_valid(level), "the level is gone")
	await fit()


func test_quitting_during_training(device):
	model.device = device
	await train_forever(model)
	model.predict_async(centres())
	check(model.is_training(), "the game quits now")


func test_nodes_train_side_by_side_even_when_paused(device):
	var other := Model.new()
	other.device = device
	model.device = device
	get_tree().paused = true
	await train_forever(other)
	await fit()
	check(other.is_training(), "a node outside the tree is still at work")
	check_equal(other.get_classes(), PackedInt32Array([0, 1, 2]))
	check_equal(model.get_classes(), PackedInt32Array([0, 1]))
	other.free()


func test_every_train_finishes_once_in_any_order_of_calls(device):
	model.device = device
	model.iterations = 3
	await fit()
	model.save_model("user://model.kpmodel")
	events.clear()
	var random := RandomNumberGenerator.new()
	random.seed = 2
	var begun := 0
	for turn in 200:
		match random.randi() % 6:
			0:
				model.train(ROWS, LABELS)
				begun += 1
			1:
				model.cancel()
			2:
				check_equal(model.load_model("user://model.kpmodel"), OK)
			3:
				var passing := Model.new()
				passing.device = device
				passing.train(ROWS, LABELS)
				passing.queue_free()
			_:
				check_equal(model.predict(ROWS), PackedInt32Array(LABELS))
				await frames(random.randi() % 3)
	while model.is_training():
		await model.finished
	await model.predict_async(ROWS)
	check_equal(events.filter(func(event): return event is bool).size(), begun)
