@tool
extends RefCounted
## What has happened to a brain's agents from one decision to the next.
##
## Agents are named by their instance ids. Rows are flat, and in the scene's order.

## Those that decide now, and what they have earned.
var agents := PackedInt64Array()
var rewards := PackedFloat32Array()
## Those whose episodes have ended, and the rewards that they had earned since the last decision.
var terminated := PackedInt64Array()
var terminated_rewards := PackedFloat32Array()
var truncated := PackedInt64Array()
var truncated_rewards := PackedFloat32Array()
var final_observations := PackedFloat32Array()
var final_memory := PackedFloat32Array()
## Those that have left the brain, and what they had earned.
var removed := PackedInt64Array()
var removed_rewards := PackedFloat32Array()
## Those that the player controls, with a number for the episode and what they saw and did.
var shown := PackedInt64Array()
var shown_episodes := PackedInt64Array()
var shown_observations := PackedFloat32Array()
var shown_actions := PackedFloat32Array()

## What was found wrong with these. Each is an agent and a sentence.
var faults: Array[Array] = []
## Why some of it could not be kept, through no fault of an agent.
var problem := ""
