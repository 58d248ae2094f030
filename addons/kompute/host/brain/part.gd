@tool
extends RefCounted
## What some of a decision's agents see, and the policy's answer. Rows are in the scene's order.

const Result := preload("../../values/result.gd")

var agents := PackedInt64Array()
var observations := PackedFloat32Array()
## Decides which actions are tried.
var key := 0.0

## It is null until the part has been answered, which fills in what follows.
var result: Result
var actions := PackedFloat32Array()
## What learning needs of each agent. It is empty if the agents did not explore.
var records := PackedFloat32Array()
## The rows that could not be used, as keys.
var left_out := {}
## Each is an agent and a sentence.
var faults: Array[Array] = []
## Held while the part is being answered.
var mutex := Mutex.new()
