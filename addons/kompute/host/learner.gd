@tool
extends "host.gd"
## The work behind the nodes that train: beginning, cancelling, and passing the reports on.

const Monitors := preload("monitors.gd")
const Training := preload("training.gd")

## The latest, which may be over. It is null before the first, and after the model is replaced.
var training: Training

var _is_training := false
var _reported := 0
var _monitors: Monitors


func close() -> void:
	cancel()
	super()


func cancel(_call: Call = null) -> void:
	if _is_training:
		_is_training = false
		training.cancel()
		_on_stopped()


func is_training() -> bool:
	return _is_training


func report() -> Training.Report:
	return training.report if training else Training.Report.new()


## What the debugger counts as steps.
func steps() -> int:
	return report().iteration


func set_budget(budget_ms: float) -> void:
	if _is_training:
		training.set_budget(budget_ms)


func _begin(new_training: Training) -> void:
	cancel()
	supersede(null, Listeners.new(_node.finished))
	training = new_training
	_is_training = true
	_reported = 0
	last_error = ""
	if not _monitors and OS.is_debug_build():
		_monitors = Monitors.new(_node, self)
	training.set_budget(_node.gpu_budget_ms)
	training.progressed.connect(_on_progressed)
	training.complained.connect(_report)
	training.ended.connect(_on_ended.bind(weakref(training)))
	_unfinished[training] = null
	_service.begin(training)


# Overridden to tidy up, once training has ended or has been cancelled.
func _on_stopped() -> void:
	pass


func _on_progressed() -> void:
	if training.report.iteration > _reported:
		_reported = training.report.iteration
		_node.progress.emit(_reported, training.report.loss)


func _on_ended(ok: bool, error: String, which: WeakRef) -> void:
	var ended: Training = which.get_ref()
	if _is_training and training == ended:
		_is_training = false
		_on_stopped()
	# A handler may free the node, or begin another training.
	var node: WeakRef = weakref(_node)
	if ok:
		_logged.clear()
		_node.trained.emit()
	elif error:
		_report(error)
	if node.get_ref():
		_finish(ended, ok)


# The values of some of a node's properties.
static func _copy_of(settings: Variant, names: Array[String]) -> Dictionary:
	var values := {}
	for name in names:
		var value: Variant = settings.get(name)
		values[name] = value.duplicate() if typeof(value) >= TYPE_DICTIONARY else value
	return values
