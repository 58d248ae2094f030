extends "case.gd"
## KomputeSummator and KomputeModelML.

const Summator := preload("res://addons/kompute/nodes/summator.gd")
const ModelML := preload("res://addons/kompute/nodes/model_ml.gd")
const XI := [0, 1, 1, 1, 1]
const XJ := [0, 0, 0, 1, 1]


func check_failure(node: Node, pattern: String):
	print("EXPECTED ", node.get_last_error())
	check(pattern in node.get_last_error(), "%s: %s" % [pattern, node.get_last_error()])


func test_the_summator_sums_outside_the_tree_too():
	var summator := Summator.new()
	var other := Summator.new()
	summator.reset()
	check_equal(summator.get_total(), 0.0)
	for value in [10, 20, 0.5]:
		summator.add(value)
	other.add(1)
	summator.add(NAN)
	check_failure(summator, "finite")
	check_equal([summator.get_total(), other.get_total()], [30.5, 1.0])
	summator.reset()
	check_equal(summator.get_total(), 0.0)
	summator.add(-2)
	check_equal(summator.get_total(), -2.0)
	summator.free()
	other.free()


func test_the_model_gives_kompute_s_figures():
	var node := ModelML.new()
	add_child(node)
	for count in 2:
		node.train(XJ, PackedFloat32Array(XI), XJ)
		var found := node.get_params()
		var gap := Vector3(found[0], found[1], found[2]) - Vector3(0.00033, 1.58746, -0.79401)
		check(gap.length() < 0.00003, found)
	check_equal(node.predict(XI, XJ), XJ)


func test_the_model_keeps_its_weights_past_bad_input():
	var node := ModelML.new()
	add_child(node)
	check_equal([node.predict(XI, XJ), node.get_params()], [[], []])
	check_failure(node, "not trained")
	node.train(XJ, XI, XJ)
	var before := node.get_params()
	var mistakes := {"y has 1": [0], "0 or 1": [2, 0, 0, 0, 0], "String": ["a"], "type int": 1}
	for pattern: String in mistakes:
		node.train(mistakes[pattern], XI, XJ)
		check_failure(node, pattern)
	check_equal(node.predict([1], []), [])
	check_failure(node, "xj has 0")
	check_equal(node.get_params(), before)
