@tool
@icon("../icons/loss_plot.svg")
@abstract
class_name KomputeLearner
extends "kompute_node.gd"
## What the nodes that train have in common: their signals, their device and their GPU budget.

## Training has new weights. It comes at most once a frame.
signal progress(iteration: int, loss: float)
## Training succeeded. [signal finished] follows.
signal trained

## Where the model trains and predicts. With Python, [code]"auto"[/code] takes a GPU if the work is
## large enough, and otherwise the CPU. Without Python it takes Godot's renderer, or plain GDScript
## for small predictions. [code]"cpu"[/code], [code]"vulkan"[/code], [code]"vulkan:N"[/code] and
## [code]"renderer"[/code] never fall back: a call fails if that device cannot be used. Training
## that is under way stays where it is.
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,cpu,vulkan,renderer") var device := "auto"
## The GPU time that training may take in each frame. It can be changed while training runs.
@export_range(0.1, 16.0, 0.1, "or_greater", "suffix:ms") var gpu_budget_ms := 2.0:
	set(value):
		gpu_budget_ms = value
		if _has_host():
			_link.made.set_budget(value)


## Whether training is running and has not been cancelled.
func is_training() -> bool:
	return _link != null and (_link.will_train or (_has_host() and _link.made.is_training()))


## Where the latest training ran: [code]"cpu"[/code], [code]"vulkan:N"[/code] or
## [code]"renderer"[/code]. It is empty until that is known.
func get_device_used() -> String:
	return _link.made.report().device if _has_host() else ""


## Why the latest training ran where it did, with the device's name.
func get_device_reason() -> String:
	return _link.made.report().device_reason if _has_host() else ""


## The device time that training took in its latest frame, to compare with [member gpu_budget_ms].
func get_device_time_ms() -> float:
	return _link.made.training.pace.device_ms if _has_host() and _link.made.training else 0.0
