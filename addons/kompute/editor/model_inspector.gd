@tool
extends EditorInspectorPlugin
## Shows a trained or imported [KomputeModel]'s inputs, outputs, size and layers in the inspector,
## and whether it can ship without Python.

const Model := preload("../nodes/model.gd")
const ShipCheck := preload("ship_check.gd")
const ShipNotice := preload("ship_notice.gd")
const MOST_ROWS := 22
const ROW_HEIGHT := 22.0

var _ship_check: ShipCheck
# A notice goes when the selection changes, which must not wait for its thread.
var _threads: Array[Thread] = []


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		for thread in _threads:
			thread.wait_to_finish()


func _can_handle(object: Object) -> bool:
	return object is Model


func _parse_begin(object: Object) -> void:
	if object.content.is_empty():
		return
	add_custom_control(ShipNotice.new(object.content, _start_check))
	var tree := Tree.new()
	tree.columns = 2
	tree.hide_root = true
	tree.hide_folding = true
	tree.scroll_horizontal_enabled = false
	for column in 2:
		tree.set_column_clip_content(column, true)
	add_custom_control(tree)
	_fill(tree, object)


func _start_check(notice: ShipNotice, content: PackedByteArray, may_bake: bool) -> void:
	_ship_check = _ship_check if _ship_check else ShipCheck.new()
	for thread: Thread in _threads.duplicate():
		if not thread.is_alive():
			thread.wait_to_finish()
			_threads.erase(thread)
	_threads.append(Thread.new())
	_threads[-1].start(_check.bind(_ship_check, content, may_bake, notice.show_answer))


static func _check(
	check: ShipCheck, content: PackedByteArray, may_bake: bool, tell: Callable
) -> void:
	# Godot drops a deferred call whose object is gone.
	tell.call_deferred(check.obstacle(content, may_bake))


static func _fill(tree: Tree, model: Model) -> void:
	var root := tree.create_item()
	var count := RegEx.create_from_string("\\B(?=(\\d{3})+$)")
	_add_heading(root, "Parameters", count.sub(str(model.get_parameter_count()), ",", true))
	var ports := {"Inputs": model.get_inputs(), "Outputs": model.get_outputs()}
	for side: String in ports:
		var heading := _add_heading(root, side, "")
		for name: String in ports[side]:
			_add(heading, name, _spelt(ports[side][name]))
	if model.get_labels():
		_add_heading(root, "Labels", ", ".join(model.get_labels()))
	var summaries := model.get_layer_summaries()
	if summaries:
		var heading := _add_heading(root, "Layers", str(summaries.size()))
		for layer: Dictionary in summaries:
			var item := _add(heading, layer.description.get_slice("(", 0), _spelt(layer.shape))
			item.set_tooltip_text(0, "%s\n%s" % [layer.name, layer.description])
	var rows := root.get_child_count()
	for heading in root.get_children():
		rows += heading.get_child_count()
	# A tree that cannot scroll is as tall as its rows.
	tree.scroll_vertical_enabled = rows > MOST_ROWS
	if rows > MOST_ROWS:
		tree.custom_minimum_size.y = MOST_ROWS * ROW_HEIGHT * EditorInterface.get_editor_scale()


static func _add_heading(root: TreeItem, title: String, value: String) -> TreeItem:
	var item := _add(root, title, value)
	item.set_custom_font(0, EditorInterface.get_editor_theme().get_font(&"bold", &"EditorFonts"))
	return item


static func _add(parent: TreeItem, title: String, value: String) -> TreeItem:
	var item := parent.create_child()
	item.set_text(0, title)
	item.set_text(1, value)
	item.set_text_alignment(1, HORIZONTAL_ALIGNMENT_RIGHT)
	return item


static func _spelt(shape: Array) -> String:
	return "×".join(shape.map(func(axis: int) -> String: return str(axis) if axis >= 0 else "N"))
