@tool
extends RefCounted
## Dispatches that run in order, and what they are expected to cost.

const Step := preload("step.gd")

var steps: Array[Step]
## The GPU time of one turn, in microseconds.
var cost := 0.0
## The same as it was baked.
var baked_cost := 0.0


## [param scale] says how much slower than the baked costs the device is thought to be.
func _init(dispatches: Array[Step], scale := 1.0) -> void:
	steps = dispatches
	for step in steps:
		step.cost = step.baked_cost * scale
		baked_cost += step.baked_cost
		cost += step.cost


## Records [param count] dispatches from [param first], going round as often as that takes.
func record(rd: RenderingDevice, _slice: RefCounted, first: int, count: int) -> void:
	var list := rd.compute_list_begin()
	var size := steps.size()
	for index in range(first, first + count):
		var step := steps[index % size]
		# Godot puts a barrier only between two lists.
		if step.waits and index > first:
			rd.compute_list_end()
			list = rd.compute_list_begin()
		step.record(rd, list)
	rd.compute_list_end()


## Multiplies the costs of the same dispatches.
func correct(first: int, count: int, factor: float) -> void:
	for index in range(first, first + mini(count, steps.size())):
		var step := steps[index % steps.size()]
		cost += step.cost * (factor - 1.0)
		step.cost *= factor
