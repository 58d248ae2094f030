@tool
extends EditorNode3DGizmoPlugin
## Shows the rays and grids of 3D sensors, and lets a click on them select the sensor.

const Sensor := preload("../sensors/physics_sensor_3d.gd")


func _init() -> void:
	create_material("lines", Color(Sensor.Lines.IDLE, 1.0))


func _get_gizmo_name() -> String:
	return "KomputeSensor3D"


func _has_gizmo(node: Node3D) -> bool:
	# A game's script that extends a sensor does not run in the editor unless it is a tool.
	return node is Sensor and node.get_script().is_tool()


func _redraw(gizmo: EditorNode3DGizmo) -> void:
	gizmo.clear()
	var sensor: Sensor = gizmo.get_node_3d()
	# Below an agent, the sensor follows the character although its node does not.
	var to_node := sensor.global_transform.affine_inverse() * sensor._pose()
	var points := to_node * PackedVector3Array(sensor._lines().points)
	gizmo.add_lines(points, get_material("lines", gizmo))
	gizmo.add_collision_segments(points)
