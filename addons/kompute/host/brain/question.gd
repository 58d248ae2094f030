@tool
extends RefCounted
## What a policy is asked for some agents. Rows are flat, and in the order of the declarations.

const Field := preload("field.gd")
const Snapshot := preload("../../executors/snapshot.gd")

var count := 0
var observations := PackedFloat32Array()
## Pictures that are still on the GPU. Their columns of [member observations] hold zeros. Only the
## main thread can have such a question answered.
var snapshots: Array[Snapshot] = []
## 1 for each choice that an agent may not make. It is empty if no agent has a mask.
var forbidden := PackedFloat32Array()
## What the policy last gave each agent to remember, and zeros as an episode begins.
var memory := PackedFloat32Array()
## 0 takes the likeliest actions, and 1 draws them as the policy learned to.
var temperature := 0.0
## Decides the draws.
var key := 0.0
## Whether the decision is to be learned from.
var explores := false

## What the agent of a row observed. A picture that is on the GPU is read back for this.
@warning_ignore("integer_division")
func observed(row: int, field: Field) -> PackedFloat32Array:
	for snapshot in snapshots:
		if snapshot.row == row and snapshot.name == field.name:
			return snapshot.read()
	var start := row * (observations.size() / count) + field.start
	return observations.slice(start, start + field.size)
