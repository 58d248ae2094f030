extends "case.gd"

const Pacer := preload("res://addons/kompute/player/pacer.gd")


## It counts the slices that are timed.
class Stopwatch:
	extends Pacer.Device
	var count := 0

	func begin_timing() -> void:
		count += 1

	func end_timing(_receive: Callable) -> void:
		pass


func test_which_slices_are_timed():
	check_equal(_timed([10.0], 16), 2)
	check_equal(_timed([5000.0], 16), 16)
	check_equal(_timed([10.0, 5000.0], 16), 16)


func _timed(costs: Array, slices: int) -> int:
	var device := Stopwatch.new()
	var pacer := Pacer.new(device)
	pacer.budget_ms = 2.0
	for index in slices:
		var step := Pacer.Step.new()
		step.cost = costs[index % costs.size()]
		pacer.begin_slice()
		check(pacer.admit(step), "the first always fits")
		pacer.end_slice()
	return device.count
