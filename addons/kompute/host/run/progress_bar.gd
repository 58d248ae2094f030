@tool
extends CanvasLayer
## Shows how far a run has come: along the bottom of the window, and in a terminal.

const TERMINAL_CELLS := 20
const CLEAR_LINE := "\r\u001b[K"

var _bar := ProgressBar.new()
var _label := Label.new()
var _has_terminal := OS.get_stdout_type() == OS.STD_HANDLE_CONSOLE


func _init() -> void:
	layer = 128
	var fill := StyleBoxFlat.new()
	fill.bg_color = Color("2f6fb0")
	var background := StyleBoxFlat.new()
	background.bg_color = Color("14181fe0")
	_bar.add_theme_stylebox_override(&"fill", fill)
	_bar.add_theme_stylebox_override(&"background", background)
	_bar.max_value = 1.0
	_bar.step = 0.0
	_bar.show_percentage = false
	_bar.mouse_filter = Control.MOUSE_FILTER_IGNORE
	_bar.set_anchors_preset(Control.PRESET_BOTTOM_WIDE)
	_bar.offset_top = -28.0
	_label.set_anchors_preset(Control.PRESET_FULL_RECT)
	_label.horizontal_alignment = HORIZONTAL_ALIGNMENT_CENTER
	_label.vertical_alignment = VERTICAL_ALIGNMENT_CENTER
	_label.text_overrun_behavior = TextServer.OVERRUN_TRIM_ELLIPSIS
	_bar.add_child(_label)
	add_child(_bar)


func show_progress(share: float, text: String) -> void:
	_bar.value = share
	_label.text = text
	if _has_terminal:
		var cells := "#".repeat(int(share * TERMINAL_CELLS)).rpad(TERMINAL_CELLS, ".")
		# A line that wrapped could not be written over, so wrapping is off meanwhile.
		printraw("%s\u001b[?7l[%s] %s\u001b[?7h" % [CLEAR_LINE, cells, text])


## Takes the bar off the terminal, to make room for a line that stays.
func clear() -> void:
	if _has_terminal:
		printraw(CLEAR_LINE)
