@tool
@abstract
extends RefCounted
## A plan that is loaded on a device. One thread at a time may use it, and never the main one.

const Batch := preload("batch.gd")
const Pace := preload("pace.gd")
const Port := preload("port.gd")
const Readout := preload("readout.gd")
const Result := preload("../values/result.gd")
## The codes of a failure of the device itself, after which the session is of no more use.
const DEVICE_LOST := ERR_CONNECTION_ERROR
const DEVICE_FAILED := ERR_CANT_ACQUIRE_RESOURCE

var ports: Dictionary[String, Port]
## What the plan was compiled for, such as the rows of a batch.
var sizes: Dictionary
## Where it runs, and why.
var device: String
var device_reason: String

## Does the work within the budget of [param pace], over as many frames as that takes, and gives a
## Readout. It fails if an input is outside its port's bounds.
@abstract func submit(batch: Batch, pace: Pace) -> Result


## The ports of the model's tensors that its programs change.
func changing_ports() -> PackedStringArray:
	return ports.keys().filter(func(name: String) -> bool: return ports[name].changes)


## What is wrong with the values that a batch writes, or nothing.
func problem_with(batch: Batch) -> String:
	for write in batch.writes:
		if write.value is PackedFloat32Array:
			var port := ports[write.port]
			var problem := port.problem_with(
				write.value, write.width if write.width else port.width
			)
			if problem:
				return problem
	return ""
