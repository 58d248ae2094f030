@tool
extends RefCounted
## One decision: what has happened since the last, what the agents see, and what they are to do.
##
## Agents are named by their instance ids. Rows are flat, and in the scene's order.

var agents := PackedInt64Array()
var observations := PackedFloat32Array()
var rewards := PackedFloat32Array()
## Those whose episodes have ended, and the rewards that they had earned since the last decision.
var terminated := PackedInt64Array()
var terminated_rewards := PackedFloat32Array()
var truncated := PackedInt64Array()
var truncated_rewards := PackedFloat32Array()
var final_observations := PackedFloat32Array()
var removed := PackedInt64Array()
## Those that the player controls, with what they saw and did.
var shown := PackedInt64Array()
var shown_observations := PackedFloat32Array()
var shown_actions := PackedFloat32Array()

## Deciding fills these in. Each fault is an agent and a sentence.
var actions := PackedFloat32Array()
var faults: Array[Array] = []
