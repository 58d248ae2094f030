@tool
extends EditorPlugin
## Runs in the editor, and prints what the inspector shows. Given a folder, it saves screenshots.

const NODES := "res://addons/kompute/nodes/"
const SENSORS := "res://addons/kompute/sensors/"
const OWN_BRAIN := "res://own_brain.gd"
const PLAIN_NODES := [
	"brain", "network", "logistic_regression", "agent", "text", "vision", "shader", "training_run"
]

var _inspector: EditorInspector


func _ready():
	await get_tree().process_frame
	while EditorInterface.get_resource_filesystem().is_scanning():
		await get_tree().process_frame
	_inspector = EditorInterface.get_inspector()
	EditorInterface.add_root_node(Node.new())
	for kind: String in PLAIN_NODES:
		await show_untouched(kind, load(NODES + kind + ".gd"))
	for kind: String in ["ray_sensor_3d", "grid_sensor_2d", "camera_sensor"]:
		await show_untouched(kind, load(SENSORS + kind + ".gd"))
	await show_untouched("own_brain", load(OWN_BRAIN))
	await edit_declarations()
	for file: String in ["policy.kpmodel", "named.kpmodel"]:
		await show_object(file, load("res://" + file))
	await show_data_sets()
	await show_template()
	get_tree().quit()


func added(script: Script) -> Node:
	var node: Node = ClassDB.instantiate(script.get_instance_base_type())
	node.set_script(script)
	EditorInterface.get_edited_scene_root().add_child(node)
	node.owner = node.get_parent()
	return node


func show_untouched(title: String, script: Script):
	await show_object(title, added(script))
	var labels := found("EditorProperty").map(func(editor): return editor.label)
	print("LABELS %s %s" % [title, labels])
	# Saving leaves out what the editor takes for a default.
	var scene := PackedScene.new()
	scene.pack(EditorInterface.get_edited_scene_root())
	var state := scene.get_state()
	var last := state.get_node_count() - 1
	var saved := range(state.get_node_property_count(last)).map(
		func(index): return str(state.get_node_property_name(last, index))
	)
	print("CHANGED %s %s" % [title, saved])


func edit_declarations():
	var brain := added(load(OWN_BRAIN))
	brain.observations = PackedStringArray(["speed", "rays[eight]", "speed"])
	brain.actions = PackedStringArray(["steer", "gear: 3 choices"])
	await show_object("declarations", brain)
	var list: EditorProperty = found("EditorProperty").filter(
		func(editor): return editor.get_edited_property() == &"observations"
	)[0]
	print("MISTAKES ", list._lines.get_children().map(func(line): return line.mistake.text))
	list._lines.get_child(1).text.text_changed.emit("rays[8]")
	list._lines.get_child(2).remove.pressed.emit()
	list._lines.get_child(1).up.pressed.emit()
	list.find_children("", "Button", false, false)[0].pressed.emit()
	list._lines.get_child(2).text.text_changed.emit("health")
	print("EDITED ", brain.observations)
	print("MISTAKES ", list._lines.get_children().map(func(line): return line.mistake.text))


func show_data_sets():
	var named: Resource = load(NODES + "dataset.gd").new()
	await show_object("empty", named)
	named = named.duplicate()
	for index in 1200:
		var row := {"place": Vector2(index, 0), "weapon": "bow", "gold": 3, "ally": null}
		named.add(row, "flee" if index else "fight")
	await show_object("named", named)
	var plain: Resource = load(NODES + "dataset.gd").new()
	plain.add([1, 2, 3], [0.5])
	await show_object("plain", plain)


func show_template():
	var dialog := ScriptCreateDialog.new()
	EditorInterface.get_base_control().add_child(dialog)
	dialog.config("KomputeAgent", "res://my_agent.gd")
	dialog.popup_centered()
	await get_tree().process_frame
	dialog.get_ok_button().pressed.emit()
	await get_tree().process_frame
	print("TEMPLATE ", FileAccess.get_file_as_string("res://my_agent.gd").contains("func _observe"))


func show_object(title: String, object: Object):
	EditorInterface.inspect_object(object)
	for frame in 4:
		await get_tree().process_frame
	for table: Tree in found("Tree"):
		var rows := []
		var item := table.get_root().get_next_in_tree()
		while item:
			rows.append((item.get_text(0) + " " + item.get_text(1)).strip_edges())
			item = item.get_next_in_tree()
		print("TABLE %s: %s" % [title, " | ".join(rows)])
	for folder in OS.get_cmdline_user_args():
		RenderingServer.force_draw()
		var region := Rect2i(_inspector.get_global_rect())
		var picture := get_viewport().get_texture().get_image()
		picture.get_region(region).save_png(folder.path_join(title + ".png"))


func found(type: String) -> Array:
	return _inspector.find_children("", type, true, false)
