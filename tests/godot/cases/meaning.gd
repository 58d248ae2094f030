extends "defaults_case.gd"
## A model knows whether it gives logits, probabilities, class ids or plain numbers.

const CLEAR := [[-0.8, -0.8, 0, 0], [0.8, 0.8, 0, 0]]


func that_one_output_learns_zeros_and_ones():
	await _check_classifier(Layers.mlp([4, 32, 1]), [0, 1], 0.9)


func that_one_output_learns_two_strings():
	await _check_classifier(Layers.mlp([4, 32, 1]), ["no", "yes"])


func that_a_last_sigmoid_gives_its_own_probabilities():
	await _check_classifier(Layers.mlp([4, 32, 1]).add_layer("sigmoid"), ["no", "yes"])


func that_a_last_softmax_gives_its_own_probabilities():
	await _check_classifier(Layers.mlp([4, 32, 2]).add_layer("softmax"), ["no", "yes"])
	check_close(network.predict(CLEAR), network.predict_proba(CLEAR))


func that_numbers_are_not_taken_for_classes():
	network.model = Layers.mlp([4, 32, 1])
	network.epochs = 1
	await learn(CLEAR, [-0.5, 0.25])
	var content := network.model.content
	await start_afresh()
	network.model.content = content
	check(network.predict_classes(CLEAR).is_empty(), "no classes")
	check_logged(network, "trained to give numbers")
	check(network.predict_proba(CLEAR).is_empty(), "no probabilities")


func that_an_untrained_model_has_no_classes():
	check(network.predict_classes(CLEAR).is_empty(), "no classes")
	check_logged(network, "not trained yet")
	check(network.predict_proba(CLEAR).is_empty(), "no probabilities")
	check_equal(network.predict(CLEAR).size(), 4)


func that_rows_and_targets_are_not_cut_up_to_fit():
	await check_refused(CLEAR, PackedInt32Array([0, 1, 0, 1]), "2 rows")
	check(network.predict([[1, 2], [3, 4]]).is_empty(), "two rows of 2 are no row of 4")
	check_logged(network, "A row has 2 values, but 4 are expected")


func that_logistic_regression_takes_one_flat_row():
	await fit()
	check_equal(model.predict([5, 5]), PackedInt32Array([1]))
	check_equal(model.predict_proba(Vector2(5, 5)), model.predict_proba([[5, 5]]))


## test_defaults.py supplies the files.
func imported_classifiers_give_their_own_answers():
	check_equal(network.load_model("res://ids.kpmodel"), OK)
	check_equal(network.predict_classes([[9, 0, 0], [0, 0, 9]]), PackedInt32Array([0, 2]))
	check(network.predict_proba([9, 0, 0]).is_empty(), "class ids have no probabilities")
	check_logged(network, "no probabilities")
	check_equal(network.load_model("res://sigmoid.kpmodel"), OK)
	check_equal(network.predict_classes([[-1], [1]]), PackedInt32Array([0, 1]))
	check_close(network.predict_proba([[log(3)]]), [0.25, 0.75])
	check_equal(network.load_model("res://softmax.kpmodel"), OK)
	check_close(network.predict_proba([[20, 0], [0, log(3)]]), [1, 0, 0.25, 0.75])


func _check_classifier(layers: Resource, names: Array, sureness := 0.97):
	var rows := unit_rows(400)
	var labels := rows.map(func(row): return names[int(row[0] + row[1] > 0)])
	network.model = layers
	await learn(rows, labels)
	check_accuracy(network, rows, labels, 0.97)
	var order = network.get_labels() if names[0] is String else names as Variant
	var chances := network.predict_proba(CLEAR)
	for row in 2:
		check(chances[2 * row + order.find(names[row])] > sureness, chances)
		check(is_equal_approx(chances[2 * row] + chances[2 * row + 1], 1.0), chances)
