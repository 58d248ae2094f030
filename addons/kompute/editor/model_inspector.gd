@tool
extends EditorInspectorPlugin
## Shows a trained or imported [KomputeModel]'s inputs, outputs, size and layers in the inspector,
## and whether it can ship without Python.

const Json := preload("../files/json.gd")
const Model := preload("../nodes/model.gd")
const ShipCheck := preload("ship_check.gd")
const ShipNotice := preload("ship_notice.gd")
const Space := preload("../host/brain/space.gd")
const StoredFeatures := preload("../files/stored_features.gd")
const Table := preload("summary_table.gd")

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
	var table := Table.new()
	table.add_heading("Parameters", Table.with_commas(object.get_parameter_count()))
	if object._described().kind == "policy":
		_add_policy(table, object._described().about)
	else:
		_add_network(table, object)
	add_custom_control(table)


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


static func _add_policy(table: Table, about: Dictionary) -> void:
	for side: String in ["observations", "actions"]:
		table.add_heading(side.capitalize())
		for field in Space.read(about.get(side)).fields:
			table.add_row(field.name, _kind_of(field, side == "actions"))
	if about.get("hidden") is Array:
		table.add_heading("Hidden Layers", ", ".join(Json.with_integers(about.hidden)))
	if "memory" in about:
		table.add_heading("Memory", str(Json.with_integers(about.memory)))


static func _add_network(table: Table, model: Model) -> void:
	var ports := {"Inputs": model.get_inputs(), "Outputs": model.get_outputs()}
	for side: String in ports:
		table.add_heading(side)
		for name: String in ports[side]:
			table.add_row(name, _spelt(ports[side][name]))
	var features := StoredFeatures.read(model._described().about, model._described().row_size)
	if features and features.names:
		table.add_heading("Columns", ", ".join(features.column_names()))
	if model.get_labels():
		table.add_heading("Labels", ", ".join(model.get_labels()))
	var layers := model.get_layer_summaries()
	if layers:
		table.add_heading("Layers", str(layers.size()))
	for layer: Dictionary in layers:
		var row := table.add_row(layer.description.get_slice("(", 0), _spelt(layer.shape))
		row.set_tooltip_text(0, "%s\n%s" % [layer.name, layer.description])


static func _kind_of(field: Space.Field, is_action: bool) -> String:
	if field.choices:
		return Table.counted(field.choices, "choice")
	if field.shape:
		return _spelt(Array(field.shape))
	var extent := "%s to %s" % [field.low, field.high].map(Space.Floats.spelt)
	if is_action:
		return extent if field.size == 1 else "%d × (%s)" % [field.size, extent]
	return Table.counted(field.size, "number")


static func _spelt(shape: Array) -> String:
	return "×".join(shape.map(func(axis: int) -> String: return str(axis) if axis >= 0 else "N"))
