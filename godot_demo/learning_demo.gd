extends Control
## What the demos of a learning brain share: a brain, a clock, and the sidebar's status and buttons.

var _reading_seconds := 1.0
var _seconds := 0.0
var _latest_reading := 0.0

@onready var _brain: KomputeBrain = $Brain
@onready var _learning_mode := _brain.mode


func _physics_process(delta: float) -> void:
	_seconds += delta
	if _seconds >= _latest_reading + _reading_seconds:
		_latest_reading += _reading_seconds
		%Time.text = "%d s" % _seconds
		_take_reading()


## Override it to bring the sidebar's figures up to date.
func _take_reading() -> void:
	pass


## Override it to clear those figures, as the brain forgets everything.
func _restart() -> void:
	pass


func _on_brain_progress(_iteration: int, _loss: float) -> void:
	%Status.text = _brain.get_device_reason()


func _on_brain_failed(message: String) -> void:
	%Status.text = message


func _on_learn_toggled(is_on: bool) -> void:
	_brain.mode = _learning_mode if is_on else "play"


func _on_restart_pressed() -> void:
	_brain.model = null
	_seconds = 0.0
	_latest_reading = 0.0
	%Plot.clear()
	_restart()
