extends Node
## Started by `-- --selftest`: trains, predicts unseen points, and exits with 0 if they are right.

const TRAINING_ROWS := 600
const TEST_ROWS := 200
const PASS_MARK := 0.9

var _random := RandomNumberGenerator.new()


func _ready() -> void:
	_random.seed = 1
	var passed := await _test($Regression, _side)
	print("Self-test %s" % ("passed" if passed else "FAILED"))
	get_tree().quit(0 if passed else 1)


func _test(model: KomputeLogisticRegression, rule: Callable) -> bool:
	var rows := _points(TRAINING_ROWS)
	model.train(rows, rows.map(rule))
	if not await model.finished:
		return false
	var unseen := _points(TEST_ROWS)
	var predicted: Variant = await model.predict_async(unseen)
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


static func _side(point: Array) -> int:
	return int(point[0] + 2.0 * point[1] > 0.3)
