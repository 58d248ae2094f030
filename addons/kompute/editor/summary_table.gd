@tool
extends Tree
## A table of two columns that describes a resource at the top of the inspector.

const MOST_ROWS := 22
const ROW_HEIGHT := 22.0

var _rows := 0


func _init() -> void:
	columns = 2
	hide_root = true
	hide_folding = true
	scroll_horizontal_enabled = false
	scroll_vertical_enabled = false
	for column in columns:
		set_column_clip_content(column, true)
	create_item()


## Such as "12,345".
static func with_commas(number: int) -> String:
	return RegEx.create_from_string(r"\B(?=(\d{3})+$)").sub(str(number), ",", true)


static func counted(number: int, noun: String) -> String:
	return "%s %s%s" % [with_commas(number), noun, "" if number == 1 else "s"]


func add_heading(title: String, value := "") -> void:
	var bold := EditorInterface.get_editor_theme().get_font(&"bold", &"EditorFonts")
	_add(get_root(), title, value).set_custom_font(0, bold)


## Adds a row under the latest heading.
func add_row(title: String, value: String) -> TreeItem:
	return _add(get_root().get_child(-1), title, value)


func _add(parent: TreeItem, title: String, value: String) -> TreeItem:
	var item := parent.create_child()
	item.set_text(0, title)
	item.set_text(1, value)
	item.set_text_alignment(1, HORIZONTAL_ALIGNMENT_RIGHT)
	_rows += 1
	# A tree that cannot scroll is as tall as its rows.
	if _rows > MOST_ROWS:
		scroll_vertical_enabled = true
		custom_minimum_size.y = MOST_ROWS * ROW_HEIGHT * EditorInterface.get_editor_scale()
	return item
