@tool
extends VBoxContainer
## Says in the inspector whether a model can ship without Python, once a thread has found out.

const Result := preload("../values/result.gd")
## A larger model takes long to bake, so that waits for a click.
const SMALL_MODEL_BYTES := 1 << 22

var _content: PackedByteArray
var _start: Callable
var _label := Label.new()
var _button := Button.new()


## [param start] runs a check on a thread, and takes this notice, the content and whether to bake.
func _init(content: PackedByteArray, start: Callable) -> void:
	_content = content
	_start = start
	_label.autowrap_mode = TextServer.AUTOWRAP_WORD_SMART
	_button.text = "Check whether it can ship without Python"
	_button.text_overrun_behavior = TextServer.OVERRUN_TRIM_ELLIPSIS
	_button.pressed.connect(_check.bind(true))
	add_child(_label)
	add_child(_button)
	_check(content.size() < SMALL_MODEL_BYTES)


## Takes what ship_check.gd gave.
func show_answer(obstacle: Result) -> void:
	_button.visible = obstacle.code == ERR_BUSY
	_label.visible = not _button.visible
	if obstacle.failed:
		_say("It is not known whether it can ship without Python. " + obstacle.error, &"font_color")
	elif obstacle.value:
		_say("It cannot ship without Python. " + obstacle.value, &"warning_color")
	else:
		_say("It can ship without Python.", &"success_color")


func _check(may_bake: bool) -> void:
	_button.hide()
	_label.show()
	_say("Checking whether it can ship without Python…", &"font_disabled_color")
	_start.call(self, _content, may_bake)


func _say(text: String, colour: StringName) -> void:
	_label.text = text
	var shade := EditorInterface.get_editor_theme().get_color(colour, &"Editor")
	_label.add_theme_color_override(&"font_color", shade)
