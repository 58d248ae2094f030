extends "case.gd"
## The Connect Four demo. "remembering" follows "playing", in another launch.

const FOLDER := "res://godot_demo/connect_four/"
const SEEN := "user://seen.cfg"


func test_playing():
	keeps_the_rules()
	var demo := open()
	var learner := demo.get_node("Learner")
	learner.rollout = 256
	learner.epochs = 1
	demo.get_node("%Temperature").value = 2.0
	check_equal(demo.get_node("Opponent").temperature, 2.0)
	var refusals := []
	demo.table.refused.connect(refusals.append.bind(true))
	while demo.rating() == 1200.0 or not learner.model:
		await frames(1)
	demo.get_node("%Learn").button_pressed = false
	var board: RefCounted = demo.table.board
	var view := demo.get_node("%Board")
	while not board.is_over():
		var column: int = board.open.rfind(true)
		click(view, column)
		check_equal(board.moves[-1].x, column)
		if not board.is_over():
			var count: int = board.moves.size()
			click(view, 0)
			check_equal(board.moves.size(), count)
			demo.get_node("%Thinking").start(0.01)
			await demo.table.moved
			await frames(1)
			check(view.chances[board.moves[-1].x] > 0.0, view.chances)
	await frames(2)
	check_equal(refusals, [])
	check(demo.get_node("%Score").text != "0 : 0", "the game is counted")
	learner.cancel()
	var seen := ConfigFile.new()
	seen.set_value("", "brain", [demo.rating(), demo.get_node("%Practice").games])
	seen.set_value("", "weights", learner.model.content)
	seen.save(SEEN)


func test_remembering():
	var demo := open()
	demo.get_node("%Learn").button_pressed = false
	while not demo.get_node("%Practice").is_processing():
		await frames(1)
	var seen := ConfigFile.new()
	seen.load(SEEN)
	check(is_equal_approx(demo.rating(), seen.get_value("", "brain")[0]), demo.rating())
	check_equal(demo.get_node("%Practice").games, seen.get_value("", "brain")[1])
	check(demo.get_node("Learner").model.content == seen.get_value("", "weights"), "same weights")
	demo.get_node("%Forget").pressed.emit()
	check_equal(demo.rating(), 1200.0)
	check(not FileAccess.file_exists(demo.MODEL_FILE), "its file is gone")


func keeps_the_rules():
	var lines := {"0101010": 0, "0011223": 0, "60101010": 1, "01123223633": 0, "65543443033": 0}
	# The last has three at the top of a column and one at the foot of the next.
	lines.merge({"001122": -1, "000000": -1, "10605006050": -1})
	for line: String in lines:
		var board: RefCounted = load(FOLDER + "board.gd").new()
		for column in line:
			check(board.drop(int(column)), line)
		check(board.winner == lines[line], line)
		check_equal(board.moves.filter(board.is_winning).size(), 4 * int(board.is_over()))
		check_equal(board.drop(0), not board.is_over() and line.count("0") < 6)


func open() -> Control:
	var demo: Control = load(FOLDER + "connect_four.tscn").instantiate()
	get_tree().root.add_child(demo)
	return demo


func click(view: Control, column: int):
	var event := InputEventMouseButton.new()
	event.button_index = MOUSE_BUTTON_LEFT
	event.position = view.global_position + view.centre_of(Vector2(column, 2))
	for is_pressed in [true, false]:
		event.pressed = is_pressed
		get_viewport().push_input(event, true)
