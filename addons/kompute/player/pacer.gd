@tool
extends RefCounted
## Cuts dispatches into slices that each take no more than a budget of GPU time.
##
## The GPU's time for a slice arrives some frames later, and corrects the guess for each dispatch
## that was in it.

const Device := preload("device.gd")
const Step := preload("step.gd")
## Left over for transfers, and for costs that rise.
const HEADROOM := 0.9
## What a dispatch is taken to cost where the driver has no timestamps.
const UNTIMED_USEC := 60.0
## Recording costs the render thread time, which is the main thread's unless the project says not.
const RECORDING_USEC := 120.0
const RECORDING_SHARE := 0.03
## Timing costs it time too. While slices take under half the budget, only one in so many is timed.
const TIMING_INTERVAL := 8

var budget_ms := INF
## The GPU time of the latest slice that was measured.
var device_ms := 0.0

var _device: Device
var _guesses: Dictionary[Step, float] = {}
# The guess for a dispatch that has not been measured. At first, each gets a slice to itself.
var _usual_cost := INF
var _spent := 0.0
var _budget := INF
var _deadline := INF
var _is_timed := false
var _slices_to_skip := 0


func _init(device: Device) -> void:
	_device = device


func begin_slice() -> void:
	_budget = HEADROOM * 1000.0 * budget_ms
	_deadline = Time.get_ticks_usec() + maxf(RECORDING_USEC, RECORDING_SHARE * _budget)
	_spent = 0.0


## Counts a dispatch in, unless the slice is full. The first always fits.
func admit(step: Step) -> bool:
	if _budget == INF:
		return true
	var cost := step.cost if step.cost > 0.0 else minf(_usual_cost, _budget)
	if _spent == 0.0:
		# If light and heavy slices take turns, the count alone would skip every heavy one.
		_is_timed = _slices_to_skip == 0 or cost >= _budget / 2.0
		if _is_timed:
			_guesses = {}
			_device.begin_timing()
	elif _spent + cost > _budget or Time.get_ticks_usec() > _deadline:
		return false
	step.cost = cost
	if _is_timed:
		_guesses[step] = cost
	_spent += cost
	return true


func end_slice() -> void:
	if _spent == 0.0:
		return
	if _is_timed:
		_device.end_timing(_correct.bind(_spent, _guesses, self))
	var has_room := _spent < _budget / 2.0
	_slices_to_skip = posmod(_slices_to_skip - 1, TIMING_INTERVAL) if has_room else 0


# A callable does not keep its object, so the last argument stops another thread from freeing it.
func _correct(
	measured: float, guessed: float, guesses: Dictionary[Step, float], _kept: RefCounted
) -> void:
	if measured <= 0.0:
		_usual_cost = UNTIMED_USEC
		for step in guesses:
			step.cost = UNTIMED_USEC
		return
	device_ms = measured / 1000.0
	_usual_cost = 0.0
	for step in guesses:
		step.cost = guesses[step] * measured / guessed
		_usual_cost = maxf(_usual_cost, 2.0 * step.cost)
