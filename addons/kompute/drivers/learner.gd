@tool
extends "driver.gd"
## The work behind the nodes that train: beginning, and following the reports.

const Monitors := preload("monitors.gd")
const Files := preload("../files/files.gd")

## The latest from the back end. It is empty until training has made one.
var report := {}

var _monitors: Monitors


func _init(node: Node) -> void:
	super(node)
	link.progressed.connect(_on_progressed)


## What the debugger counts as steps.
func steps() -> int:
	return report.get("iteration", 0)


func begin_training(operation: String, settings: Dictionary, data: Array) -> void:
	report = {}
	last_error = ""
	if not _monitors and OS.is_debug_build():
		_monitors = Monitors.new(_node)
	var budget: float = _node.gpu_budget_ms
	link.begin_long_call(operation, [settings, budget] + data, {"budget_ms": budget})


func _on_progressed(latest: Dictionary) -> void:
	var previous: int = report.get("iteration", 0)
	report = latest
	if report.iteration > previous:
		_node.progress.emit(report.iteration, report.loss)


func _on_succeeded() -> void:
	_node.trained.emit()
