extends Node3D
## A ring of walls, with hazards and food inside. Food that is eaten grows again elsewhere.

const RADIUS := 16.0
const WALLS := 24
const HAZARDS := 11
const FOODS := 26
const CLEARANCE := 2.2

var _hazards := PackedVector3Array()


func _ready() -> void:
	for index in WALLS:
		var wall := _add("wall", Vector3.BACK.rotated(Vector3.UP, index * TAU / WALLS) * RADIUS)
		wall.rotation.y = index * TAU / WALLS
	# A sunflower's spiral spreads them evenly.
	for index in HAZARDS:
		var distance := (RADIUS - 3.0) * sqrt((index + 0.5) / HAZARDS)
		_hazards.append(Vector3.BACK.rotated(Vector3.UP, index * 2.4) * distance)
		_add("hazard", _hazards[index])
	for index in FOODS:
		var food: Area3D = _add("food", free_place())
		food.body_entered.connect(_on_food_reached.bind(food))


## A random place that is clear of the walls and the hazards.
func free_place() -> Vector3:
	var place := Vector3.BACK.rotated(Vector3.UP, randf() * TAU)
	place *= (RADIUS - CLEARANCE) * sqrt(randf())
	for hazard in _hazards:
		if place.distance_to(hazard) < CLEARANCE:
			return free_place()
	return place


func _add(scene: String, place: Vector3) -> Node3D:
	var node: Node3D = load("res://godot_demo/arena/%s.tscn" % scene).instantiate()
	node.position = place
	add_child(node)
	return node


func _on_food_reached(robot: Node3D, food: Area3D) -> void:
	robot.get_node("Forager").eat()
	food.position = free_place()
	var gem: Node3D = food.get_node("Gem")
	gem.create_tween().tween_property(gem, "scale", Vector3.ONE, 0.3).from(Vector3.ONE * 0.1)
