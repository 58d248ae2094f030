@tool
extends RefCounted
## One node's claim on a device's time. The main thread steers it while another does the work.

## The device time that the work may take in each frame.
var budget_ms := INF
## Whether it keeps to that on the CPU too. Work with no end must, or it would take a core for good.
var rests := false
## Whether the game waits for the work. It then keeps to no budget, and needs no frames.
var is_awaited := false
var is_cancelled := false
## The device time that it took in the latest frame in which it ran.
var device_ms := 0.0
## That frame, as the scheduler counts them.
var frame := -1
## A frame in which it wants no more turns.
var rests_in := -1
