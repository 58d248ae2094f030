extends Node
## Started by `-- --selftest`: trains, predicts unseen points, and exits with 0 if they are right.

const TRAINING_ROWS := 512
const TEST_ROWS := 200
const PASS_MARK := 0.9

var _random := RandomNumberGenerator.new()

@onready var _regression: KomputeLogisticRegression = $Regression
@onready var _network: KomputeNetwork = $Network


func _ready() -> void:
	_random.seed = 1
	var passed := await _learns(_regression, _regression.predict_async, _side_of_a_line)
	passed = passed and await _learns(_network, _network.predict_classes_async, _side_of_a_circle)
	# "auto" keeps work this small off the GPU, so the driver has not been tried yet.
	if passed and _regression.get_device_used() == "cpu":
		var devices: Array = await _regression.list_devices_async()
		if devices.any(func(device: Dictionary) -> bool: return device.id.begins_with("vulkan")):
			_regression.device = "vulkan"
			passed = await _learns(_regression, _regression.predict_async, _side_of_a_line)
	print("Self-test %s" % ("passed" if passed else "FAILED"))
	get_tree().quit(0 if passed else 1)


func _learns(model: Node, predict: Callable, rule: Callable) -> bool:
	var rows := _points(TRAINING_ROWS)
	model.train(rows, rows.map(rule))
	if not await model.finished:
		return false
	var unseen := _points(TEST_ROWS)
	var predicted: Variant = await predict.call(unseen)
	var right := 0
	for index: int in predicted.size():
		right += int(predicted[index] == rule.call(unseen[index]))
	var accuracy := float(right) / TEST_ROWS
	print("%s: accuracy %.3f, back end %s" % [model.name, accuracy, model.get_device_used()])
	return accuracy >= PASS_MARK


func _points(count: int) -> Array:
	var points := []
	for index in count:
		points.append([_random.randf_range(-1.0, 1.0), _random.randf_range(-1.0, 1.0)])
	return points


static func _side_of_a_line(point: Array) -> int:
	return int(point[0] + 2.0 * point[1] > 0.3)


static func _side_of_a_circle(point: Array) -> int:
	return int(Vector2(point[0], point[1]).length() > 0.8)
