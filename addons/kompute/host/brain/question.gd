@tool
extends RefCounted
## What a policy is asked for some agents. Rows are flat, and in the order of the declarations.

var count := 0
var observations := PackedFloat32Array()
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
