@tool
extends RefCounted
## One node's claim on a device's time. The main thread steers it while another does the work.

## The device time that the work may take in each frame.
var budget_ms := INF
## Whether that budget also holds on the CPU. Endless work would otherwise keep a core busy.
var has_cpu_budget := false
## Whether the game waits for the work. It then keeps to no budget, and needs no frames.
var is_awaited := false
var is_cancelled := false
## The device time that it took in the latest frame in which it ran.
var device_ms := 0.0
## That frame, as the scheduler counts them.
var frame := -1
## A frame in which it wants no more turns.
var skipped_frame := -1
