@tool
extends "kompute_node.gd"
## What the nodes that train have in common: their signals, their device and their GPU budget.

## Training has new weights. It comes at most once a frame.
signal progress(iteration: int, loss: float)
## Training succeeded. [signal finished] follows.
signal trained

const _FILES := _ADDON + "files/files.gd"

## Where the model trains and predicts. [code]"auto"[/code] takes kpcore, on a real GPU when the
## work is worth it; without Python it takes the renderer, and then plain GDScript.
## [code]"cpu"[/code], [code]"vulkan"[/code], [code]"vulkan:N"[/code] and [code]"renderer"[/code]
## are obeyed or refused. Training that is under way stays where it is.
@export_custom(PROPERTY_HINT_ENUM_SUGGESTION, "auto,cpu,vulkan,renderer") var device := "auto"
## The GPU time that training may take in each frame. It can be changed while training runs.
@export_range(0.1, 16.0, 0.1, "or_greater", "suffix:ms") var gpu_budget_ms := 2.0:
	set(value):
		gpu_budget_ms = value
		if _link:
			_link.set_control("budget_ms", value)

var _report := {}


## Whether training is running and has not been cancelled.
func is_training() -> bool:
	return _link != null and _link.is_busy()


## Where the latest training ran: [code]"cpu"[/code], [code]"vulkan:N"[/code] or
## [code]"renderer"[/code]. It is empty until that is known.
func get_device_used() -> String:
	return _report.get("device", "")


## Why the latest training ran where it did, with the device's name.
func get_device_reason() -> String:
	return _report.get("device_reason", "")


## The device time of the latest slice of training, to compare with [member gpu_budget_ms].
func get_device_time_ms() -> float:
	return _report.get("device_ms", 0.0)


func _why_python_is_needed() -> String:
	return _why_device_needs_python(device)


func _begin_training(operation: String, settings: Dictionary, data: Array) -> void:
	_report = {}
	_begin_long_call(operation, [settings, gpu_budget_ms] + data, {"budget_ms": gpu_budget_ms})


func _on_progressed(report: Dictionary) -> void:
	var previous: int = _report.get("iteration", 0)
	_report = report
	if report.iteration > previous:
		progress.emit(report.iteration, report.loss)


func _on_succeeded() -> void:
	trained.emit()
