@tool
extends RefCounted
## What a policy gives for a question. Rows are flat, and in the order of the declarations.

var actions := PackedFloat32Array()
## Of each choice, and 0 for a forbidden one. It is empty if the policy does not tell.
var probabilities := PackedFloat32Array()
## For each agent's next question.
var memory := PackedFloat32Array()
## What learning needs of each agent. It is empty if the agents did not explore.
var records := PackedFloat32Array()
