extends "case.gd"
## Watches the demo of KomputeShader.


func test_a_blinker_turns():
	var demo: Control = load("res://godot_demo/shaders/shaders.tscn").instantiate()
	get_tree().root.add_child(demo)
	var cells := PackedInt32Array()
	cells.resize(2 * demo.SIZE.x * demo.SIZE.y)
	for x in [4, 5, 6]:
		cells[5 * demo.SIZE.x + x] = 1
	demo.life.set_buffer(0, cells)
	while demo.get_node("%Generation").text != "Generation 3":
		await frames(1)
	var board: Image = demo.get_node("%Board").texture.get_image()
	check(board.get_pixel(5, 4).r > 0.9 and board.get_pixel(4, 5).r < 0.5, "it stands upright")
	demo.get_node("%Add").pressed.emit()
	check_equal(demo.get_node("%Total").text, "Total: 10.0")
	await frames(1)
