extends "../learning_demo.gd"
## Robots with ray sensors share one brain, and learn from rewards to find food and not to crash.

const Forager := preload("forager.gd")
const Grounds := preload("grounds.gd")

const COUNT := 32
const REMEMBERED_READINGS := 10

var foragers: Array[Forager] = []

# The meals and the crashes of all the robots, as x and y, for each of the latest readings.
var _tallies := PackedVector2Array([Vector2.ZERO])
var _selected: Forager

@onready var _grounds: Grounds = $Grounds


func _ready() -> void:
	# The first robot is in the scene, so that an export knows the brain's sensors and bakes for them.
	for copy in COUNT - 1:
		_brain.add_child($Brain/Robot.duplicate())
	for robot in _brain.get_children():
		var forager: Forager = robot.get_node("Forager")
		forager.ate.connect(func() -> void: _tallies[-1].x += 1.0)
		forager.crashed.connect(_on_crashed.bind(forager))
		forager.start_at(_grounds.free_place())
		foragers.append(forager)
	select(foragers[0])
	get_viewport().msaa_3d = Viewport.MSAA_4X


func _exit_tree() -> void:
	get_viewport().msaa_3d = Viewport.MSAA_DISABLED


func _process(_delta: float) -> void:
	%Halo.position = _selected.body.position + Vector3.DOWN * 0.3


func _gui_input(event: InputEvent) -> void:
	if event is InputEventMouseButton and event.pressed and event.button_index == MOUSE_BUTTON_LEFT:
		var gaps := foragers.map(
			func(forager: Forager) -> float:
				return %Camera.unproject_position(forager.body.position).distance_to(event.position)
		)
		select(foragers[gaps.find(gaps.min())])


## Shows one robot's rays, and its decisions.
func select(forager: Forager) -> void:
	if _selected:
		_selected.rays.debug_draw = false
	_selected = forager
	forager.rays.debug_draw = true
	%View.agent = forager


## The meals and the crashes, as x and y, that a robot has lately had in a minute.
func rates() -> Vector2:
	var total := Vector2.ZERO
	for tally in _tallies:
		total += tally
	return total * 60.0 / (COUNT * _tallies.size() * _reading_seconds)


func _take_reading() -> void:
	%Meals.text = "%.0f" % rates().x
	%Crashes.text = "%.1f" % rates().y
	%Plot.add_value(_brain.get_mean_reward())
	_tallies = _tallies.slice(-REMEMBERED_READINGS)
	_tallies.append(Vector2.ZERO)


func _restart() -> void:
	_tallies = [Vector2.ZERO]


func _on_crashed(forager: Forager) -> void:
	_tallies[-1].y += 1.0
	forager.start_at(_grounds.free_place())
