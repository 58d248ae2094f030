@tool
extends "../host.gd"
## The work behind [KomputeTrainingRun]. The brain's decisions drive it, so it needs no frames.

## It comes at once, while the node's own signals wait for the end of the frame.
signal ended(ok: bool, error: String)

const BrainHost := preload("../brain/host.gd")
const Checkpoint := preload("../../files/checkpoint.gd")
const Checks := preload("../checks.gd")
const Clock := preload("clock.gd")
const Episodes := preload("episodes.gd")
const Experience := preload("../brain/experience.gd")
const ModelFile := preload("../../files/model_file.gd")
const Output := preload("output.gd")
const ProgressDisplay := preload("progress_bar.gd")
const REPORT_INTERVAL_MS := 250
## By default a run has at most so many evaluations, and trains for this many times their steps.
const MOST_EVALUATIONS := 20
const TRAINING_PER_EVALUATION := 4
## With no window, a run gives up after so long without a decision, in both real and game time.
const PATIENCE_MS := 5000
const PATIENCE_TICKS := 3600
const NO_DECISIONS := (
	"The brain makes no decisions. It needs agents and a game that is not paused. If its "
	+ "decision_interval is 0, the game must call decide() without waiting for a player."
)
const NO_ROLLOUTS := (
	"None of the agents' decisions can be learned from. See the errors above. A camera sensor "
	+ "needs a window, which `kpcore godot train` opens with --window."
)

var checkpoint := Checkpoint.new()
## It is null unless the run is under way.
var episodes: Episodes

var _brain: Node
var _brain_host: BrainHost
var _mode_before: String
var _clock: Clock
var _output: Output
var _display: ProgressDisplay
var _best: ModelFile
var _evaluates_at := 0
# The steps and the time as this run began or resumed, and the time of the latest report.
var _first_steps := 0
var _began_ms := 0
var _reported_ms := 0
var _seconds_before := 0.0
var _decided_ms := 0
var _decided_in_tick := 0


func close() -> void:
	cancel()


func cancel(_call: Call = null) -> void:
	if episodes:
		_end(false, "")


## Announces the end of a run, or that it could not begin. [param error] may be empty.
func announce_end(ok: bool, error: String) -> void:
	if error:
		fail(error)
	ended.emit(ok, error)
	_node.emit_signal.call_deferred(&"finished", ok)


func start(brain: Node) -> void:
	_brain = brain
	_brain_host = brain._host()
	var opened := _open()
	if opened.failed:
		_brain_host = null
		announce_end(false, opened.error)
		return
	seed(brain.seed + checkpoint.steps)
	_first_steps = checkpoint.steps
	_seconds_before = checkpoint.seconds
	_began_ms = Time.get_ticks_msec()
	_note_activity()
	episodes = Episodes.new(brain.get_decision_count() > 0)
	_clock = Clock.new(_node.get_tree())
	_display = ProgressDisplay.new()
	_display.visible = _node.show_progress
	_node.add_child(_display, false, Node.INTERNAL_MODE_BACK)
	_take_over_brain()
	_schedule_evaluation(0)
	if checkpoint.steps > 0:
		_display.say("Resuming %s at step %d." % [_output.checkpoint_path, checkpoint.steps])
	var is_scored := is_finite(checkpoint.best_score)
	if is_scored and _has_reached_goal(checkpoint.best_score):
		_end(true, "")
		return
	# What the brain already knows is the score to beat.
	if not is_scored and brain.model and brain.model._has_weights() and not _is_self_play():
		_begin_evaluation()
	_node.started.emit()


## Call it once a frame.
func watch() -> void:
	end_if_brain_failed()
	var is_silent := Time.get_ticks_msec() - _decided_ms > PATIENCE_MS
	if episodes and is_silent and DisplayServer.get_name() == "headless":
		if Engine.get_physics_frames() - _decided_in_tick > PATIENCE_TICKS:
			_end(false, NO_DECISIONS)
	_report_progress()


func end_if_brain_failed() -> void:
	if episodes and (_brain_host.is_stuck() or _brain_host.learning.has_failed):
		_end(false, "The brain failed. " + _brain.get_last_error())


func set_level(level: int) -> void:
	if level != checkpoint.level:
		checkpoint.level = level
		checkpoint.best_score = -INF


func _open() -> Result:
	var problems: Array[String] = [
		Checks.count("steps", _node.steps, 1, 1 << 53),
		Checks.count("evaluation_interval", _node.evaluation_interval, 0, 1 << 53),
		Checks.count("evaluation_episodes", _node.evaluation_episodes),
		Checks.count("longest_episode", _node.longest_episode),
		Checks.unless(not is_nan(_node.target_score), "target_score", NAN, "a number, or INF"),
		"Another run is training this brain." if _brain_host.learning.is_in_lockstep else "",
	]
	if Checks.first(problems):
		return Result.failure(Checks.first(problems))
	_output = Output.new(_node.get_model_path())
	var own: PackedByteArray = _brain.model.content if _brain.model else PackedByteArray()
	var opened := _output.open(_node.resume, own)
	if opened.failed:
		return opened
	checkpoint = opened.value
	_best = null
	if checkpoint.steps == 0:
		checkpoint.level = _node.level
	elif _brain.load_model(_output.checkpoint_path) != OK:
		return Result.failure("%s %s" % [_brain.get_last_error(), Output.RESTART])
	_node.level = checkpoint.level
	return opened


func _take_over_brain() -> void:
	_mode_before = _brain.mode
	_brain.mode = "reinforce"
	if not _brain_host.is_training():
		_brain_host.try_again()
	_brain_host.learning.resumed = checkpoint.optimizer
	_brain_host.learning.is_in_lockstep = true
	_brain_host.learning.observed.connect(_on_observed)
	_brain_host.learning.kept.connect(_on_kept)
	_brain._episode_filter = episodes.note_end
	_brain.tree_exiting.connect(cancel)


func _stop_following_brain() -> void:
	_brain.tree_exiting.disconnect(cancel)
	_brain._episode_filter = Callable()
	_brain_host.learning.observed.disconnect(_on_observed)
	_brain_host.learning.kept.disconnect(_on_kept)


func _hand_brain_back() -> void:
	_brain_host.learning.is_in_lockstep = false
	_brain_host.learning.is_evaluating = false
	_brain.mode = _mode_before if _brain.mode == "reinforce" else _brain.mode
	_brain_host.learning.stop()
	# It must not outlive its node.
	_brain_host = null


func _on_observed(agents: PackedInt64Array) -> void:
	episodes.note_decision(agents)
	if not episodes.evaluation:
		checkpoint.steps += agents.size()
	if agents:
		_note_activity()


func _on_kept() -> void:
	end_if_brain_failed()
	if not episodes:
		return
	if _brain.mode != "reinforce" or not _brain_host.is_training():
		cancel()
	elif _is_learning_nothing():
		_end(false, NO_ROLLOUTS)
	elif episodes.evaluation:
		if episodes.evaluation.is_over():
			_end_evaluation()
	elif checkpoint.steps >= mini(_evaluates_at, _node.steps):
		_begin_evaluation()
	_report_progress()


func _begin_evaluation() -> void:
	_brain_host.learning.catch_up()
	end_if_brain_failed()
	if episodes and _is_self_play():
		_conclude(_brain.get_rating(), 0, 0)
	elif episodes:
		_brain_host.learning.is_evaluating = true
		var agents: int = _brain.get_agent_count()
		episodes.begin_evaluation(_node.evaluation_episodes, agents, _node.longest_episode)


func _end_evaluation() -> void:
	var evaluation := episodes.evaluation
	episodes.end_evaluation()
	_brain_host.learning.is_evaluating = false
	_conclude(evaluation.score(), evaluation.scores.size(), evaluation.decisions)


func _conclude(score: float, played: int, decisions: int) -> void:
	# Of equal scores the later has had more training. In self-play the latest is always the best.
	var is_best := score >= checkpoint.best_score or _is_self_play()
	if is_best:
		checkpoint.best_score = score
		_best = _policy()
	var saved := _save(is_best)
	if saved.failed:
		_end(false, saved.error)
		return
	var level := checkpoint.level
	var row := [checkpoint.steps, checkpoint.seconds, score, played, _brain.get_mean_reward()]
	row += [_brain_host.report().loss, level, score if _is_self_play() else NAN]
	# A spreadsheet may have the log locked, which is no reason to stop.
	value_of(_output.add_to_log(row), null)
	var verdict := "the best so far" if is_best else "the best is %.3f" % checkpoint.best_score
	_display.say("Step %d: score %.3f, %s." % [checkpoint.steps, score, verdict])
	_schedule_evaluation(decisions)
	_node.evaluated.emit(score)
	if episodes and _has_reached_goal(score if checkpoint.level == level else -INF):
		_end(true, "")
	elif episodes and checkpoint.level != level:
		value_of(_save(false), null)


func _schedule_evaluation(decisions_in_last: int) -> void:
	var share := ceili(_node.steps / float(MOST_EVALUATIONS))
	var usual := maxi(maxi(share, _brain.rollout), TRAINING_PER_EVALUATION * decisions_in_last)
	var interval: int = _node.evaluation_interval
	_evaluates_at = checkpoint.steps + (interval if interval else usual)


func _has_reached_goal(score: float) -> bool:
	return checkpoint.steps >= _node.steps or score >= _node.target_score


# Not one rollout has been filled, by decisions that should have filled several.
func _is_learning_nothing() -> bool:
	if _brain_host.learning.rollouts > 0:
		return false
	var shortest: int = Experience.SHORTEST_STRETCH * episodes.agent_count(_brain.get_agent_count())
	return checkpoint.steps - _first_steps > 8 * maxi(_brain.rollout, shortest)


func _is_self_play() -> bool:
	return _brain.get(&"self_play") == true


func _policy() -> ModelFile:
	return _brain_host._model_for(_brain).latest()


func _save(is_best: bool) -> Result:
	checkpoint.seconds = _seconds_before + (Time.get_ticks_msec() - _began_ms) / 1000.0
	checkpoint.optimizer = _brain_host.learning.optimizer()
	return _output.save(checkpoint, _policy(), is_best)


func _end(ok: bool, error: String) -> void:
	episodes = null
	_clock.stop()
	_stop_following_brain()
	_brain_host.learning.catch_up()
	var has_trained := checkpoint.steps > _first_steps and _policy() != null
	var saved := _save(false) if has_trained else Result.of()
	error = error if error else saved.error
	ok = ok and not error
	if ok and _best:
		_brain_host._model_for(_brain).publish(_best)
	elif ok:
		_brain.load_model(_output.model_path)
	_hand_brain_back()
	var summary := ""
	if ok:
		summary = (
			"Finished at step %d. The best model is %s." % [checkpoint.steps, _output.model_path]
		)
	elif has_trained and not saved.failed:
		summary = "Stopped at step %d, and wrote %s." % [checkpoint.steps, _output.checkpoint_path]
	_display.say(summary)
	_display.queue_free()
	announce_end(ok, error)


func _note_activity() -> void:
	_decided_ms = Time.get_ticks_msec()
	_decided_in_tick = Engine.get_physics_frames()


func _report_progress() -> void:
	var now := Time.get_ticks_msec()
	if not episodes or now - _reported_ms < REPORT_INTERVAL_MS:
		return
	_reported_ms = now
	if _node.show_progress:
		var rate := 1000.0 * (checkpoint.steps - _first_steps) / maxi(now - _began_ms, 1)
		var text := "%d of %d steps, %d a second" % [checkpoint.steps, _node.steps, rate]
		text += ", best %.3f" % checkpoint.best_score if is_finite(checkpoint.best_score) else ""
		text += (
			", evaluating" if episodes.evaluation else ", reward %.3f" % _brain.get_mean_reward()
		)
		_display.show_progress(minf(checkpoint.steps / float(_node.steps), 1.0), text)
	_node.progress.emit(checkpoint.steps)
