extends "case.gd"
## Builds small worlds for the sensors. What is placed by (right, ahead) suits 2D and 3D alike.

const SENSORS := "res://addons/kompute/sensors/%s.gd"
# Physics in 2D is made for pixels.
const PIXELS := 32.0

var is_3d := true
var world: Node
var character: Node
# A plain Node, as a KomputeAgent is.
var agent: Node


func run_all(prefix: String):
	for method in get_script().get_script_method_list():
		if method.name.begins_with(prefix):
			for wanted in [false, true]:
				is_3d = wanted
				print("CASE %s in %s" % [method.name, "3D" if is_3d else "2D"])
				world = make("Node")
				add_child(world)
				character = box("CharacterBody", 0, 0)
				agent = Node.new()
				character.add_child(agent)
				await call(method.name)
				world.free()


func make(kind: String) -> Object:
	return ClassDB.instantiate(kind + ("3D" if is_3d else "2D"))


func unit() -> float:
	return 1.0 if is_3d else PIXELS


func at(right: float, ahead: float) -> Variant:
	return Vector3(right, 0, -ahead) if is_3d else Vector2(ahead, right) * PIXELS


func turn_right(node: Node):
	node.rotation = Vector3(0, -PI / 2, 0) if is_3d else PI / 2


func box(kind: String, right: float, ahead: float, group := "", width := 1.0, parent := world):
	var body: Node = make(kind)
	var shape: Node = make("CollisionShape")
	shape.shape = BoxShape3D.new() if is_3d else RectangleShape2D.new()
	shape.shape.size = (Vector3.ONE if is_3d else Vector2.ONE) * width * unit()
	body.add_child(shape)
	body.position = at(right, ahead)
	if group:
		body.add_to_group(group)
	parent.add_child(body)
	return body


func attach(script: String, settings: Dictionary, parent := agent) -> Node:
	var sensor: Node = load(SENSORS % script).new()
	for key in settings:
		sensor.set(key, settings[key])
	parent.add_child(sensor)
	return sensor


func settle():
	for tick in 2:
		await get_tree().physics_frame


func check_near(found: PackedFloat32Array, wanted: Array, tolerance := 0.002):
	var is_near := found.size() == wanted.size()
	for index in wanted.size() if is_near else 0:
		is_near = is_near and absf(found[index] - wanted[index]) <= tolerance
	check(is_near, "%s is not %s" % [found, wanted])
