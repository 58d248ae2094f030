extends "defaults_case.gd"
## Rows that are dictionaries, and weights for classes and samples, on both learners.

const ARCHER := {"distance": 340.0, "weapon": "bow", "position": Vector2(3, 4), "ally": null}


func that_numbers_categories_and_gaps_are_learned_and_saved():
	var data := _fights(400)
	var later := _fights(200)
	for learner in [network, model]:
		await teach(learner, data[0], data[1])
		check_accuracy(learner, later[0], later[1], 0.93)
		var path := "res://%s.kpmodel" % learner.name
		var before: PackedFloat32Array = learner.predict_proba(ARCHER)
		check_equal(learner.save_model(path), OK)
		var other: Node = learner.get_script().new()
		other.device = device
		add_child(other)
		check_equal(other.load_model(path), OK)
		check_close(other.predict_proba([ARCHER]), before)
		print("ARCHER %s %s" % [learner.name, JSON.stringify(before)])
		other.free()


func that_columns_are_matched_by_name():
	var data := _fights(200)
	var shuffled := {"ally": null, &"weapon": &"bow", "position": [3, 4], "distance": 340}
	var misspelt := ARCHER.merged({"distanse": 1.0})
	misspelt.erase("distance")
	network.epochs = 20
	for learner in [network, model]:
		await teach(learner, data[0], data[1])
		check_equal(learner.predict_proba(shuffled), learner.predict_proba(ARCHER))
		var unknown := ["axe", null].map(func(weapon): return _with(learner, {"weapon": weapon}))
		check_equal(unknown[0], unknown[1])
		check(unknown[0] != learner.predict_proba(ARCHER), "the weapon counts")
		check(learner.predict_proba(misspelt).is_empty(), "a misspelt column")
		check_logged(learner, 'lacks the column "distance", and has the unknown column "distanse"')
		check(_with(learner, {"distance": "far"}).is_empty(), "a string for a number")
		check_logged(learner, 'a string in the column "distance"')
		check(learner.predict_proba([[1, 2, 3, 4]]).is_empty(), "a row without names")
		check_logged(learner, "no names")


func that_numbers_in_strings_are_not_taken_for_categories():
	for learner in [network, model]:
		for column in [["340.5", "", "17"], [" 1,5", "2,25"], range(11).map(str)]:
			var rows: Array = column.map(func(text): return {"distance": text})
			learner.train(rows, range(rows.size()).map(func(row): return row % 2))
			check(not await learner.finished, column)
			check_logged(learner, '"distance" holds numbers as strings')
		await teach(learner, [{"team": "1"}, {"team": "2"}], [0, 1])


func that_a_category_may_come_during_training():
	var dataset := Dataset.new()
	dataset.add_batch.callv(_fights(200))
	await learn_forever(dataset)
	var whip := ARCHER.merged({"weapon": "whip", "distance": 990.0}, true)
	for copy in 20:
		dataset.add(whip, "flee")
	var epoch := network.get_loss_history().size()
	while network.get_loss_history().size() < epoch + 5000:
		await network.progress
		if _with(network, whip)[network.get_labels().find("flee")] > 0.9:
			break
	network.cancel()
	var axe := whip.merged({"weapon": "axe"}, true)
	check_equal(network.predict_classes([whip, axe]), PackedStringArray(["flee", "fight"]))


func that_a_rare_class_is_found_when_the_classes_are_balanced():
	var labels := range(2000).map(func(row): return "cheat" if row % 40 == 0 else "fair")
	var rows := labels.map(
		func(label): return [random.randfn(1.5 if label == "cheat" else 0.0), 0, 0, 0]
	)
	var cheats := range(0, 2000, 40).map(rows.get)
	network.epochs = 15
	for learner in [network, model]:
		var recalls := []
		for weights in ["none", "balanced", {"cheat": 39.0}]:
			network.model.clear_weights()
			learner.class_weight = weights
			await teach(learner, rows, labels)
			recalls.append(classes_of(learner, cheats).count("cheat") / 50.0)
		check(recalls[0] < 0.3 and recalls[1] > 0.7 and recalls[2] > 0.7, recalls)
		learner.class_weight = {"chaet": 39.0}
		learner.train(rows, labels)
		check(not await learner.finished, "a misspelt label")
		check_logged(learner, '"chaet", which is not among')


func that_samples_count_by_their_weights():
	var rows := [[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0]]
	network.epochs = 300
	network.train(rows, ["a", "b", "b"], [3, 1, 0])
	check(await network.finished, "training succeeds")
	check_close(network.predict_proba(rows[0]), [0.75, 0.25], 0.02)
	for weights in [[1, 1], [1, -1, 1], [0, 0, 0], [1, NAN, 1], "heavy"]:
		network.train(rows, ["a", "b", "b"], weights)
		check(not await network.finished, weights)
		check_logged(network, "weight")


func alone_a_data_set_keeps_named_rows():
	var dataset := Dataset.new()
	check_equal(dataset.add(ARCHER, "flee"), OK)
	dataset.add_batch.callv(_fights(50))
	check(dataset.add({"distance": 1.0}, "flee") != OK, "columns are missing")
	check_logged(dataset, 'lacks the column "weapon"')
	check_equal(dataset.save_file("res://fights.kpdata"), OK)
	var loaded := Dataset.new()
	check_equal(loaded.load_file("res://fights.kpdata"), OK)
	check_equal([loaded.size(), loaded.get_named_row(0)], [51, ARCHER])
	for index in 51:
		check_equal(loaded.get_named_row(index), dataset.get_named_row(index))


## test_defaults.py supplies the files, and what Python predicted with them.
func test_from_python(chosen: String, answers: String):
	device = chosen
	renew()
	for learner in [network, model]:
		check_equal(learner.load_model("res://%s.kpmodel" % learner.name), OK)
		check_close(learner.predict_proba(ARCHER), JSON.parse_string(answers)[learner.name])


func _with(learner: Node, changes: Dictionary) -> PackedFloat32Array:
	return learner.predict_proba(ARCHER.merged(changes, true))


func _fights(count: int) -> Array:
	var rows := []
	var labels := []
	for index in count:
		var row := {
			"distance": random.randf() * 1000,
			"weapon": ["bow", "sword", "staff"][random.randi() % 3],
			"position": Vector2(random.randf(), random.randf()) * 500,
			"ally": null if random.randf() < 0.3 else random.randf() * 50 as Variant,
		}
		var reach := (500 if row.weapon == "bow" else 150) + (200 if row.ally == null else 0)
		rows.append(row)
		labels.append("flee" if row.distance < reach else "fight")
	return [rows, labels]
