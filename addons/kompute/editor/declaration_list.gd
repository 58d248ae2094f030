@tool
extends EditorProperty
## A brain's observations or actions, one a line. A line that the brain would refuse says why.

const Spaces := preload("../host/brain/spaces.gd")
const EXAMPLES := {"observation": "to_target[2]", "action": "jump: 2 choices"}


class Line:
	extends VBoxContainer

	var text := LineEdit.new()
	var up := Button.new()
	var remove := Button.new()
	var mistake := Label.new()

	func _init() -> void:
		var theme_of_editor := EditorInterface.get_editor_theme()
		var row := HBoxContainer.new()
		text.size_flags_horizontal = SIZE_EXPAND_FILL
		row.add_child(text)
		for button: Button in [up, remove]:
			var icon := &"MoveUp" if button == up else &"Remove"
			button.icon = theme_of_editor.get_icon(icon, &"EditorIcons")
			button.tooltip_text = icon.capitalize()
			button.flat = true
			row.add_child(button)
		mistake.autowrap_mode = TextServer.AUTOWRAP_WORD_SMART
		var red := theme_of_editor.get_color(&"error_color", &"Editor")
		mistake.add_theme_color_override(&"font_color", red)
		add_child(row)
		add_child(mistake)


var _noun: String
var _lines := VBoxContainer.new()


## [param noun] is "observation" or "action".
func _init(noun: String) -> void:
	_noun = noun
	var add := Button.new()
	add.text = "Add"
	add.icon = EditorInterface.get_editor_theme().get_icon(&"Add", &"EditorIcons")
	add.pressed.connect(_add)
	add_child(add)
	add_focusable(add)
	add_child(_lines)
	set_bottom_editor(_lines)


# Lines are reused, so that the one being typed in keeps its caret.
func _update_property() -> void:
	var declarations := _declarations()
	while _lines.get_child_count() > declarations.size():
		var last := _lines.get_child(-1)
		_lines.remove_child(last)
		last.queue_free()
	while _lines.get_child_count() < declarations.size():
		_lines.add_child(_new_line(_lines.get_child_count()))
	var mistakes := Spaces.mistakes_in(declarations, _noun)
	for index in declarations.size():
		var line: Line = _lines.get_child(index)
		if line.text.text != declarations[index]:
			line.text.text = declarations[index]
		line.mistake.text = mistakes[index]
		line.mistake.visible = mistakes[index] != ""


func _new_line(index: int) -> Line:
	var line := Line.new()
	line.text.placeholder_text = EXAMPLES[_noun]
	line.text.tooltip_text = "Write %s." % Spaces.FORMS[_noun]
	line.text.text_changed.connect(_retype.bind(index))
	line.up.disabled = index == 0
	line.up.pressed.connect(_move_up.bind(index))
	line.remove.pressed.connect(_remove.bind(index))
	return line


func _declarations() -> PackedStringArray:
	var value: Variant = get_edited_object().get(get_edited_property())
	return PackedStringArray(value).duplicate() if value else PackedStringArray()


func _add() -> void:
	_commit(_declarations() + PackedStringArray([""]))
	_lines.get_child(-1).text.edit()


func _retype(text: String, index: int) -> void:
	var declarations := _declarations()
	declarations[index] = text
	_commit(declarations)


func _move_up(index: int) -> void:
	var declarations := _declarations()
	declarations.insert(index - 1, declarations[index])
	declarations.remove_at(index + 1)
	_commit(declarations)


func _remove(index: int) -> void:
	var declarations := _declarations()
	declarations.remove_at(index)
	_commit(declarations)


func _commit(declarations: PackedStringArray) -> void:
	emit_changed(get_edited_property(), declarations, &"", true)
	_update_property()
