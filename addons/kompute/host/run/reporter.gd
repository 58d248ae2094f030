@tool
extends RefCounted
## Tells how a run is going: through the node's signal, on a progress bar, and in lines that stay.

const Checkpoint := preload("../../files/checkpoint.gd")
const Output := preload("output.gd")
const ProgressDisplay := preload("progress_bar.gd")
const INTERVAL_MS := 250

var _node: Node
var _checkpoint: Checkpoint
var _output: Output
var _display := ProgressDisplay.new()
# The steps, the seconds and the time as this run began or resumed.
var _first_steps: int
var _first_seconds: float
var _began_ms := Time.get_ticks_msec()
var _reported_ms := 0


func _init(node: Node, checkpoint: Checkpoint, output: Output) -> void:
	_node = node
	_checkpoint = checkpoint
	_output = output
	_first_steps = checkpoint.steps
	_first_seconds = checkpoint.seconds
	_display.visible = node.show_progress
	node.add_child(_display, false, Node.INTERNAL_MODE_BACK)
	if checkpoint.steps > 0:
		print("Resuming %s at step %d." % [output.checkpoint_path, checkpoint.steps])


## Those since this run began or resumed.
func new_steps() -> int:
	return _checkpoint.steps - _first_steps


## Of all the training, with that before it resumed.
func seconds() -> float:
	return _first_seconds + (Time.get_ticks_msec() - _began_ms) / 1000.0


## It does nothing if it has lately been called.
func report_progress(brain: Node, is_evaluating: bool) -> void:
	var now := Time.get_ticks_msec()
	if now - _reported_ms < INTERVAL_MS:
		return
	_reported_ms = now
	if _node.show_progress:
		var rate := 1000.0 * new_steps() / maxi(now - _began_ms, 1)
		var text := "%d of %d steps, %d a second" % [_checkpoint.steps, _node.steps, rate]
		text += ", best %.3f" % _checkpoint.best_score if is_finite(_checkpoint.best_score) else ""
		text += ", evaluating" if is_evaluating else ", reward %.3f" % brain.get_mean_reward()
		_display.show_progress(minf(_checkpoint.steps / float(_node.steps), 1.0), text)
	_node.progress.emit(_checkpoint.steps)


func report_score(score: float, is_best: bool) -> void:
	var verdict := "the best so far" if is_best else "the best is %.3f" % _checkpoint.best_score
	_display.clear()
	print("Step %d: score %.3f, %s." % [_checkpoint.steps, score, verdict])


func report_end(ok: bool, has_saved: bool) -> void:
	var steps := _checkpoint.steps
	_display.clear()
	if ok:
		print("Finished at step %d. The best model is %s." % [steps, _output.model_path])
	elif has_saved:
		print("Stopped at step %d, and wrote %s." % [steps, _output.checkpoint_path])
	_display.queue_free()
