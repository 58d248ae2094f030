@tool
extends "learner.gd"
## The work behind [KomputeLogisticRegression].

const Labels := preload("../nodes/labels.gd")
const Rows := preload("../nodes/rows.gd")
const UNTRAINED := "The model is not trained yet. Call train() and await finished, or load one."

var _has_string_labels := false


func train(rows: Variant, labels: Variant) -> void:
	var settings := {
		"device": _node.device,
		"solver": _node.solver,
		"learning_rate": _node.learning_rate,
		"iterations": _node.iterations,
		"l2": null if _node.l2 == -1.0 else _node.l2,
	}
	var data := [_copy_of(rows), Labels.pack.bind(Rows.snapshot(labels))]
	begin_training("logistic.train", settings, data)


## Any thread may call it.
func ask(operation: String, rows: Variant, fallback: Variant) -> Variant:
	if not _may_have_weights():
		return fallback
	return request(operation, [Rows.pack.bind(rows, _node.feature_count)], fallback)


func ask_async(operation: String, rows: Variant, fallback: Variant) -> Signal:
	return link.request_async(operation, [_copy_of(rows)], fallback)


## Something that training has learned, or [param nothing] before it.
func describe(operation: String, nothing: Variant) -> Variant:
	return request(operation, [], nothing) if link.is_ready() else nothing


func save_model(path: String) -> Error:
	var problem := Files.check_writable(path)
	if problem:
		fail(problem.message)
		return problem.code
	if not _may_have_weights():
		return FAILED
	var arguments := [ProjectSettings.globalize_path(path)]
	return FAILED if request("logistic.save", arguments, false) is bool else OK


func load_model(path: String) -> Error:
	var content: Variant = Files.read(path)
	if content is not PackedByteArray:
		fail(content.message)
		return content.code
	var reply := link.replace("logistic.load", [content, _node.device])
	if reply.has_failed():
		fail("Could not load %s. %s" % [path, reply.value])
		return FAILED
	_has_string_labels = reply.value is PackedStringArray
	report = {}
	return OK


## Of the type that a success would have, so that a typed variable can take it.
func no_classes() -> Variant:
	if _has_string_labels:
		return PackedStringArray()
	return PackedInt32Array()


# With no back end there are none, and starting Python to learn that would stall the frame.
func _may_have_weights() -> bool:
	var is_ready := link.is_ready()
	if not is_ready:
		fail(UNTRAINED)
	return is_ready


func _copy_of(rows: Variant) -> Callable:
	return Rows.pack.bind(Rows.snapshot(rows), _node.feature_count)


func _on_progressed(latest: Dictionary) -> void:
	if latest.iteration > 0:
		_has_string_labels = latest.has_string_labels
	super(latest)
