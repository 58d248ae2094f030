extends Control
## Lists the demos.

# Each demo's scene, title and summary.
const DEMOS := [
	["demo.tscn", "Sort the colours", "Logistic regression, on up to millions of points."],
	["gestures/gestures.tscn", "Spell gestures", "Draw each spell five times. Then cast them."],
	["crowd/crowd.tscn", "A crowd learns", "256 darts find their way home, by trial and error."],
	["arena/arena.tscn", "The arena", "Robots learn to forage in 3D, through nine rays each."],
	["connect_four/connect_four.tscn", "Connect Four", "Your opponent practises while you play."],
	[
		"ghost/ghost.tscn",
		"Ghost driver",
		"Drive for a minute, and a ghost learns to drive like you."
	],
	["painter/painter.tscn", "The painter", "A network learns to paint a live viewport as you watch."],
	["shopkeeper/shopkeeper.tscn", "The shopkeeper", "Teach her a new intent with three sentences."],
	["shaders/shaders.tscn", "Your own shader", "A game of life in GLSL, and ports from Godot 3."],
]
const FOLDER := "res://godot_demo/"


func _ready() -> void:
	for demo: Array in DEMOS:
		# An export without Python leaves one out.
		if ResourceLoader.exists(FOLDER + demo[0]):
			%Demos.add_child(_make_card.callv(demo))
	%Demos.get_child(0).grab_focus(true)


func _make_card(scene: String, title: String, summary: String) -> Button:
	var card := Button.new()
	card.custom_minimum_size = Vector2(388, 92)
	card.pressed.connect(_open.bind(scene))
	for line: Array in [[title, &"Figure", 18], [summary, &"Caption", 52]]:
		var label := Label.new()
		label.text = line[0]
		label.theme_type_variation = line[1]
		label.position = Vector2(22, line[2])
		card.add_child(label)
	return card


func _open(scene: String) -> void:
	get_tree().root.add_child(load(FOLDER + "way_back.tscn").instantiate())
	get_tree().change_scene_to_file(FOLDER + scene)
