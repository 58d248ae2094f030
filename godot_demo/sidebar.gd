extends PanelContainer
## The demo's controls and read-outs.

signal setting_changed(property: StringName, value: Variant)

const Points := preload("points.gd")
const SOLVERS: Array[String] = ["gd", "auto"]
const READING_USEC := 500_000

## The colour that the player paints with.
var colour := 0

var _device_ids := PackedStringArray()
var _frames := 0
var _reading_began := Time.get_ticks_usec()


func _ready() -> void:
	var group := ButtonGroup.new()
	for index in Points.PALETTE.size():
		%Swatches.add_child(_make_swatch(index, group))


func _process(_delta: float) -> void:
	_frames += 1
	var elapsed := Time.get_ticks_usec() - _reading_began
	if elapsed > READING_USEC:
		%FrameTime.text = "%.1f ms" % (elapsed / 1000.0 / _frames)
		_frames = 0
		_reading_began += elapsed


## Lists the devices, and returns the id to begin with. The demo is about Vulkan, so it prefers a
## GPU, then software Vulkan, to numpy.
func offer_devices(devices: Array) -> String:
	var chosen := 0
	var best_rank := 0
	_device_ids = ["auto"]
	%Device.add_item("Automatic")
	for device: Dictionary in devices:
		var is_software: bool = device.kind == "software"
		var label: String = "Software Vulkan: " + device.name if is_software else device.name
		var rank: int = {"cpu": 0, "software": 1, "discrete": 3}.get(device.kind, 2)
		if rank > best_rank and device.id != "renderer":
			best_rank = rank
			chosen = _device_ids.size()
		_device_ids.append(device.id)
		%Device.add_item("CPU: " + label if device.id == "cpu" else label)
	%Device.select(chosen)
	if best_rank == 1:  # A software driver gets next to nothing done in a GPU's budget.
		%Budget.value = %Budget.max_value
	return _device_ids[chosen]


func show_status(text: String) -> void:
	%Status.text = text


func show_device(reason: String) -> void:
	%Reason.text = reason


func show_gpu_time(milliseconds: float) -> void:
	%DeviceTime.text = "%.1f ms" % milliseconds if milliseconds > 0.0 else "idle"


func show_point_count(count: int) -> void:
	%PointCount.text = RegEx.create_from_string("\\B(?=(\\d{3})+$)").sub(str(count), ",", true)


func show_losses(losses: PackedFloat32Array) -> void:
	%Plot.set_values(losses)


func _make_swatch(index: int, group: ButtonGroup) -> Button:
	var swatch := Button.new()
	swatch.toggle_mode = true
	swatch.button_group = group
	swatch.button_pressed = index == colour
	swatch.focus_mode = Control.FOCUS_NONE
	swatch.custom_minimum_size.y = 34.0
	swatch.size_flags_horizontal = Control.SIZE_EXPAND_FILL
	swatch.tooltip_text = Points.NAMES[index].capitalize()
	var key := InputEventKey.new()
	key.keycode = (KEY_1 + index) as Key
	swatch.shortcut = Shortcut.new()
	swatch.shortcut.events = [key]
	for state: String in ["normal", "hover", "pressed", "hover_pressed"]:
		var box := StyleBoxFlat.new()
		box.bg_color = Points.PALETTE[index].darkened(0.2 if state == "normal" else 0.0)
		box.border_color = Color.WHITE
		box.set_border_width_all(3 if state.ends_with("pressed") else 0)
		box.set_corner_radius_all(8)
		swatch.add_theme_stylebox_override(state, box)
	swatch.pressed.connect(func() -> void: colour = index)
	return swatch


func _on_device_item_selected(index: int) -> void:
	setting_changed.emit(&"device", _device_ids[index])


func _on_solver_item_selected(index: int) -> void:
	setting_changed.emit(&"solver", SOLVERS[index])


func _on_budget_value_changed(milliseconds: float) -> void:
	%BudgetLabel.text = "Budget %.1f ms" % milliseconds
	setting_changed.emit(&"gpu_budget_ms", milliseconds)
