extends Control
## Retrains a KomputeLogisticRegression whenever the points change, and shows what it learns.

const Field := preload("field.gd")
const Points := preload("points.gd")
const Sidebar := preload("sidebar.gd")

const CROWD := 1_000_000
const MOST_POINTS := 10 * CROWD

var _points := Points.new()
var _needs_training := false
var _is_refreshing := false
var _wants_refresh := false
var _scatter := Thread.new()

@onready var _model: KomputeLogisticRegression = $Model
@onready var _field: Field = %Field
@onready var _sidebar: Sidebar = %Sidebar


func _ready() -> void:
	_points.add_examples()
	_field.show_points(_points)
	var devices: Array = await _model.list_devices_async()
	_model.device = _sidebar.offer_devices(devices)
	if DisplayServer.get_name() == "headless":
		await _print_what_it_learns()
	else:
		_needs_training = true


# Several changes in one frame, as when dragging, cost one training.
func _process(_delta: float) -> void:
	if _needs_training:
		_needs_training = false
		_retrain()
	_sidebar.show_gpu_time(_model.get_device_time_ms() if _model.is_training() else 0.0)


func _exit_tree() -> void:
	if _scatter.is_started():
		_points.is_abandoned = true
		_scatter.wait_to_finish()


func _retrain() -> void:
	_sidebar.show_point_count(_points.positions.size())
	if _points.colours_in_use().size() < 2:
		_model.cancel()
		_field.hide_regions()
		_sidebar.show_status("Place points of at least two colours.")
		_sidebar.show_losses(PackedFloat32Array())
		return
	_model.train(_points.positions, _points.colours)
	_sidebar.show_status("Training…")


func _refresh_regions() -> void:
	_wants_refresh = true
	if _is_refreshing:
		return
	_is_refreshing = true
	while _wants_refresh:
		_wants_refresh = false
		var colours := _points.colours_in_use()
		var chances: PackedFloat32Array = await _model.predict_proba_async(_field.grid)
		if colours.size() >= 2 and colours == _points.colours_in_use():
			_field.show_regions(chances, colours)
	_is_refreshing = false


func _print_what_it_learns() -> void:
	print("There is no display, so here is what the demo learns from its first points.")
	_retrain()
	if not await _model.finished:
		get_tree().quit(1)
		return
	var guesses: PackedInt32Array = _model.predict(_points.positions)
	var right := 0
	for index in guesses.size():
		right += int(guesses[index] == _points.colours[index])
	var losses := _model.get_loss_history()
	print("Device: %s. %s" % [_model.get_device_used(), _model.get_device_reason()])
	print("Loss: %.4f, then %.4f after %d steps" % [losses[0], losses[-1], losses.size()])
	print("Right: %d of %d points" % [right, guesses.size()])
	for centre in Points.EXAMPLE_CENTRES:
		print("%s is %s" % [centre, Points.NAMES[_model.predict([centre])[0]]])
	get_tree().quit()


func _on_model_progress(iteration: int, _loss: float) -> void:
	_sidebar.show_status("Training, step %d" % iteration)
	_sidebar.show_losses(_model.get_loss_history())
	_sidebar.show_device(_model.get_device_reason())
	_refresh_regions()


func _on_model_trained() -> void:
	_sidebar.show_status("Trained in %d steps" % _model.get_loss_history().size())


func _on_model_failed(message: String) -> void:
	_sidebar.show_status(message)


func _on_field_clicked(place: Vector2) -> void:
	_points.place(place, _sidebar.colour)
	_field.show_points(_points)
	_needs_training = true


func _on_sidebar_setting_changed(property: StringName, value: Variant) -> void:
	_model.set(property, value)
	# The budget applies to the training that is running.
	_needs_training = _needs_training or property != &"gpu_budget_ms"


func _on_clear_pressed() -> void:
	_points.is_abandoned = true
	_points = Points.new()
	_field.show_points(_points)
	_needs_training = true


func _on_crowd_pressed() -> void:
	if _scatter.is_started() or _points.placed.is_empty():
		return
	if _points.positions.size() >= MOST_POINTS:
		_sidebar.show_status("The demo stops at ten million points.")
		return
	_sidebar.show_status("Scattering a million points…")
	var points := _points
	_scatter.start(points.make_crowd.bind(CROWD, points.placed.duplicate(), points.crowd_picture))
	while _scatter.is_alive():
		await get_tree().process_frame
	points.add_crowd(_scatter.wait_to_finish())
	_field.show_points(_points)
	_needs_training = true
