extends Control
## A shader of one's own, and the two nodes for games that come from Kompute's Godot 3 examples.

const SIZE := Vector2i(184, 144)
const XI := [0, 1, 1, 1, 1]
const XJ := [0, 0, 0, 1, 1]
const Y := [0, 0, 0, 1, 1]

var generation := 0

@onready var life: KomputeShader = $Life
@onready var summator: KomputeSummator = $Summator
@onready var model: KomputeModelML = $Model


func _ready() -> void:
	for node: Node in [life, summator, model]:
		node.failed.connect(func(message: String) -> void: %Problem.text = message)
	%Scatter.pressed.connect(scatter)
	%Add.pressed.connect(add.bind(10.0))
	%Reset.pressed.connect(reset)
	%Train.pressed.connect(train)
	scatter()


func _process(_delta: float) -> void:
	var is_broken := not life.get_last_error().is_empty()
	if life.is_running():
		return
	if DisplayServer.get_name() == "headless" and (generation == 10 or is_broken):
		report()
		get_tree().quit(int(is_broken))
	elif not is_broken:
		step()


func scatter() -> void:
	var cells := PackedInt32Array()
	cells.resize(2 * SIZE.x * SIZE.y)
	for index in cells.size():
		cells[index] = int(randf() < 0.3)
	var pixels := PackedByteArray()
	pixels.resize(4 * SIZE.x * SIZE.y)
	life.set_buffer(0, cells)
	life.set_buffer(1, pixels)
	generation = 0


func step() -> void:
	life.run_async(SIZE / 8, [SIZE, generation])
	generation += 1
	var pixels: PackedByteArray = await life.get_buffer_async(1)
	if pixels.is_empty():
		return
	var image := Image.create_from_data(SIZE.x, SIZE.y, false, Image.FORMAT_RGBA8, pixels)
	%Board.texture = ImageTexture.create_from_image(image)
	%Generation.text = "Generation %d" % generation


func add(value: float) -> void:
	summator.add(value)
	%Total.text = "Total: %s" % summator.get_total()


func reset() -> void:
	summator.reset()
	%Total.text = "Total: %s" % summator.get_total()


func train() -> void:
	model.train(Y, XI, XJ)
	if model.get_params():
		%Predictions.text = "Predicts %s" % [model.predict(XI, XJ)]
		%Params.text = "w1 = %.5f, w2 = %.5f, b = %.5f" % model.get_params()


## Without a display, does a little of everything and prints the results.
func report() -> void:
	add(10.0)
	add(20.0)
	train()
	for label: Label in [%Generation, %Total, %Predictions, %Params]:
		print(label.text)
