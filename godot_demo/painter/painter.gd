extends Control
## A network learns the colour of each position of a live viewport, and paints what it knows.

# A software driver needs a smaller picture, and most of each frame.
const SOFTWARE_RESOLUTION := Vector2i(160, 90)
const SOFTWARE_BUDGET_MS := 120.0

@onready var _painter: KomputeVision = $Painter
@onready var _landscape: ShaderMaterial = %Landscape.material


func _ready() -> void:
	if RenderingServer.get_video_adapter_type() == RenderingDevice.DEVICE_TYPE_CPU:
		_painter.resolution = SOFTWARE_RESOLUTION
		_painter.gpu_budget_ms = SOFTWARE_BUDGET_MS
	%Subject.texture = $Scenery.get_texture()
	_painter.learn_to_paint()
	if await _painter.update_texture_async():
		%Painting.texture = _painter.get_texture()


func _on_subject_gui_input(event: InputEvent) -> void:
	if event is InputEventMouse and event.button_mask & MOUSE_BUTTON_MASK_LEFT:
		var place: Vector2 = event.position / %Subject.size
		_landscape.set_shader_parameter(&"sun", place.clamp(Vector2.ZERO, Vector2(1.0, 0.6)))


func _on_painter_progress(iteration: int, _loss: float) -> void:
	var pixels := _painter.resolution
	%Epochs.text = "Pass %d over %d × %d pixels" % [iteration, pixels.x, pixels.y]
	%Status.text = _painter.get_device_reason()


func _on_painter_failed(message: String) -> void:
	%Status.text = message


func _on_forget_pressed() -> void:
	_painter.model.clear_weights()
	_painter.learn_to_paint()
