@tool
extends EditorInspectorPlugin
## Shows a [KomputeDataset]'s size, columns and labels in the inspector.

const Columns := preload("../values/columns.gd")
const Dataset := preload("../nodes/dataset.gd")
const Table := preload("summary_table.gd")
const MOST_LABELS := 100


func _can_handle(object: Object) -> bool:
	return object is Dataset and object.get_script().is_tool()


func _parse_begin(object: Object) -> void:
	var dataset: Dataset = object
	var table := Table.new()
	table.add_heading("Samples", Table.with_commas(dataset.size()))
	if dataset.size() > 0:
		_add_columns(table, dataset)
		_add_targets(table, dataset)
	add_custom_control(table)


static func _add_columns(table: Table, dataset: Dataset) -> void:
	var columns: Columns = dataset._samples.rows.columns
	if not columns:
		table.add_heading("Columns", Table.counted(dataset.get_row(0).size(), "number"))
		return
	table.add_heading("Columns", str(columns.sizes.size()))
	var kinds := {Columns.TEXT: "category", Columns.UNKNOWN: "only gaps"}
	for name in columns.sizes:
		var size := columns.sizes[name]
		table.add_row(name, kinds.get(size, Table.counted(size, "number")))


static func _add_targets(table: Table, dataset: Dataset) -> void:
	var labels := dataset.get_labels()
	if labels.is_empty():
		table.add_heading("Target", Table.counted(dataset.get_target(0).size(), "number"))
		return
	table.add_heading("Labels", Table.with_commas(labels.size()))
	for label in labels.slice(0, MOST_LABELS):
		table.add_row(label, Table.counted(dataset.count_label(label), "sample"))
	if labels.size() > MOST_LABELS:
		table.add_row("…", "")
