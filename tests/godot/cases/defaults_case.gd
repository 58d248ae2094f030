extends "network_case.gd"
## What the cases of default settings have: a node with none changed, and data as games have it.

var random := RandomNumberGenerator.new()


func new_network() -> Network:
	random.seed = 1
	renew_model()
	model.device = device
	model.gpu_budget_ms = 200.0
	var node := Network.new()
	node.model = Layers.mlp([4, 32, 2])
	node.device = device
	# It decides only how many frames the work takes.
	node.gpu_budget_ms = 200.0
	return node


## [rows, labels]. A row is a position in pixels, hit points, and whether the player is armed.
func encounters(count: int) -> Array:
	var rows := []
	var labels := []
	for index in count:
		var place := Vector2(random.randf() * 1152, random.randf() * 648)
		rows.append([place.x, place.y, random.randf() * 100, random.randi() % 2])
		labels.append("flee" if place.x < 500 and (rows[-1][3] or rows[-1][2] < 50) else "fight")
	return [rows, labels]


func unit_rows(count: int) -> Array:
	var values := range(4 * count).map(func(_index): return random.randf_range(-1, 1))
	return range(count).map(func(row): return values.slice(4 * row, 4 * row + 4))


func classes_of(learner: Node, rows: Variant) -> Variant:
	return learner.predict(rows) if learner == model else learner.predict_classes(rows)


func teach(learner: Node, rows: Variant, labels: Variant):
	learner.train(rows, labels)
	check(await learner.finished, learner.get_last_error())


## A node cannot be freed while its signal is being handled.
func start_afresh():
	await frames(1)
	renew()


func check_accuracy(learner: Node, rows: Variant, labels: Variant, least: float):
	var found: Variant = classes_of(learner, rows)
	var right := range(found.size()).filter(func(row): return found[row] == labels[row])
	var accuracy := right.size() / float(labels.size())
	check(accuracy >= least, "%s has an accuracy of %s, not %s" % [learner.name, accuracy, least])


## The share of the flat `targets`' variance that the outputs explain.
func r_squared(outputs: PackedFloat32Array, targets: Array) -> float:
	var mean: float = targets.reduce(func(sum, value): return sum + value, 0.0) / targets.size()
	var missed := 0.0
	var whole := 0.0
	for index in targets.size():
		missed += (outputs[index] - targets[index]) ** 2
		whole += (targets[index] - mean) ** 2
	return 1.0 - missed / whole
