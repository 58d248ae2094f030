extends "network_case.gd"
## Sequence layers, which learn what a player does next.

const MOVES := ["rock", "paper", "scissors"]

var random := RandomNumberGenerator.new()


## With neither Python nor a device, on the model that the first case saved.
func test_plain_gdscript():
	renew()
	network.device = "auto"
	check_equal(network.load_model("res://player.kpmodel"), OK)
	check_next_moves()


func that_a_gru_learns_the_next_move():
	await learn_moves(reader_of_moves().add_layer("gru"))
	network.save_model("res://player.kpmodel")


func that_stacked_layers_learn_it_too():
	var layers := reader_of_moves().add_layer("conv1d", {"kernel_size": 2}).add_layer("relu")
	await learn_moves(layers.add_layer("lstm", {"units": 16}).add_layer("gru", {"units": 16}))


func that_steps_may_be_vectors_in_pixels():
	network.model = Layers.new()
	network.model.input_shape = [4, 2]
	network.model.add_layer("lstm", {"units": 16}).add_layer("linear", {"units": 2})
	var dataset := Dataset.new()
	for index in 128:
		dataset.add(circling(index, 1 if index % 2 else -1), "right" if index % 2 else "left")
	network.learning_rate = 0.02
	network.epochs = 40
	await learn(dataset)
	var path := circling(0.5, 1)
	var nested := path.map(func(point): return [point.x, point.y])
	for row in [path, [path], PackedVector2Array(path), nested]:
		check_equal(network.predict_classes(row), PackedStringArray(["right"]))
	var both := [circling(2.5, -1), circling(2.5, 1)]
	check_equal(network.predict_classes(both), PackedStringArray(["left", "right"]))


func that_misfits_are_explained():
	for item in [
		[Layers.mlp([2]).add_layer("gru"), "gru_1.*steps, features"],
		[Layers.mlp([2]).add_layer("gru", {"return_sequences": "yes"}), "true or false"],
		[Layers.mlp([2]).add_layer("lstm", {"units": true}), "a number"],
	]:
		network.model = item[0]
		await check_refused(CORNERS, PARITY, item[1])


func reader_of_moves() -> Layers:
	var layers := Layers.new()
	layers.input_shape = [5]
	return layers.add_layer("embedding", {"count": 3})


# With the node's own learning rate and scaling.
func learn_moves(layers: Layers):
	network.model = layers.add_layer("linear", {"units": 3})
	network.learning_rate = network.get_script().get_property_default_value("learning_rate")
	random.seed = 1
	var dataset := Dataset.new()
	for index in 192:
		var moves := last_moves()
		dataset.add(moves, next_move(moves))
	await learn(dataset)
	check_next_moves()


func check_next_moves():
	random.seed = 2
	var rows := range(40).map(func(_index): return last_moves())
	check_equal(network.predict_classes(rows), PackedStringArray(rows.map(next_move)))
	check_equal(network.predict_classes([0, 1, 2, 0, 1]), PackedStringArray(["paper"]))


func last_moves() -> Array:
	return range(5).map(func(_index): return random.randi() % 3)


# This player beats their move before the last, unless they have just repeated it.
func next_move(moves: Array) -> String:
	return MOVES[moves[-1] if moves[-1] == moves[-2] else (moves[-2] + 1) % 3]


func circling(angle: float, way: int) -> Array:
	return range(4).map(
		func(step): return Vector2(900, 500) + 300 * Vector2.from_angle(angle + 0.5 * way * step)
	)
