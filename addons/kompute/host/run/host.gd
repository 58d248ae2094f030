@tool
extends "../host.gd"
## The work behind [KomputeTrainingRun]. The brain's decisions drive it, so it needs no frames.

## It comes at once, while the node's own signals wait for the end of the frame.
signal ended(ok: bool, error: String)

const Checkpoint := preload("../../files/checkpoint.gd")
const Clock := preload("clock.gd")
const Episodes := preload("episodes.gd")
const ModelFile := preload("../../files/model_file.gd")
const Output := preload("output.gd")
const Reporter := preload("reporter.gd")
const Schedule := preload("schedule.gd")
const Trainee := preload("trainee.gd")
const Watchdog := preload("watchdog.gd")

var checkpoint := Checkpoint.new()
## It is null unless the run is under way.
var episodes: Episodes

var _trainee: Trainee
var _watchdog: Watchdog
var _clock: Clock
var _output: Output
var _reporter: Reporter
var _best: ModelFile
var _schedule: Schedule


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
	var trainee := Trainee.new(brain)
	var opened := _open(trainee)
	if opened.failed:
		announce_end(false, opened.error)
		return
	seed(brain.seed + checkpoint.steps)
	_trainee = trainee
	_watchdog = Watchdog.new()
	episodes = Episodes.new(brain.get_decision_count() > 0)
	_clock = Clock.new(_node.get_tree())
	_reporter = Reporter.new(_node, checkpoint, _output)
	trainee.take_over(checkpoint.optimizer)
	trainee.learning.observed.connect(_on_observed)
	trainee.learning.kept.connect(_on_kept)
	brain._episode_filter = episodes.note_end
	brain.tree_exiting.connect(cancel)
	_schedule = Schedule.new(_node, brain, checkpoint)
	var is_scored := is_finite(checkpoint.best_score)
	if is_scored and trainee.is_in_self_play():
		trainee.resume_rating(checkpoint.best_score)
	if is_scored and _schedule.has_reached_goal(checkpoint.best_score):
		_end(true, "")
		return
	# What the brain already knows is the score to beat.
	if not is_scored and trainee.has_weights() and not trainee.is_in_self_play():
		_begin_evaluation()
	_node.started.emit()


## Call it once a frame.
func watch() -> void:
	end_if_brain_failed()
	if episodes and _watchdog.has_waited_too_long():
		_end(false, Watchdog.NO_DECISIONS)
	_report_progress()


func end_if_brain_failed() -> void:
	if episodes and _trainee.has_failed():
		_end(false, "The brain failed. " + _trainee.brain.get_last_error())


func set_level(level: int) -> void:
	if level != checkpoint.level:
		checkpoint.level = level
		checkpoint.best_score = -INF


func _open(trainee: Trainee) -> Result:
	var problem := Schedule.problem_with(_node)
	if problem or trainee.learning.is_in_lockstep:
		return Result.failure(problem if problem else "Another run is training this brain.")
	_output = Output.new(_node.get_model_path())
	var brain := trainee.brain
	var own: PackedByteArray = brain.model.content if brain.model else PackedByteArray()
	var opened := _output.open(_node.resume, own)
	if opened.failed:
		return opened
	checkpoint = opened.value
	_best = null
	if checkpoint.steps == 0:
		checkpoint.level = _node.level
	elif brain.load_model(_output.checkpoint_path) != OK:
		return Result.failure("%s %s" % [brain.get_last_error(), Output.RESTART])
	_node.level = checkpoint.level
	return opened


func _on_observed(agents: PackedInt64Array) -> void:
	episodes.note_decision(agents)
	if not episodes.evaluation:
		checkpoint.steps += agents.size()
	if agents:
		_watchdog.note_decision()


func _on_kept() -> void:
	end_if_brain_failed()
	if not episodes:
		return
	if not _trainee.is_learning():
		cancel()
	elif _is_learning_nothing():
		_end(false, Watchdog.NO_ROLLOUTS)
	elif episodes.evaluation:
		if episodes.evaluation.is_over():
			_end_evaluation()
	elif _schedule.is_evaluation_due():
		_begin_evaluation()
	_report_progress()


func _begin_evaluation() -> void:
	_trainee.learning.catch_up()
	end_if_brain_failed()
	if episodes and _trainee.is_in_self_play():
		_conclude(_trainee.brain.get_rating(), 0, 0)
	elif episodes:
		_trainee.learning.is_evaluating = true
		var agents: int = _trainee.brain.get_agent_count()
		episodes.begin_evaluation(_node.evaluation_episodes, agents, _node.longest_episode)


func _end_evaluation() -> void:
	var evaluation := episodes.evaluation
	episodes.end_evaluation()
	_trainee.learning.is_evaluating = false
	_conclude(evaluation.score(), evaluation.scores.size(), evaluation.decisions)


func _conclude(score: float, played: int, decisions: int) -> void:
	# Of equal scores the later has had more training. In self-play the latest is always the best.
	var is_best := score >= checkpoint.best_score or _trainee.is_in_self_play()
	if is_best:
		checkpoint.best_score = score
		_best = _trainee.policy()
	var saved := _save(is_best)
	if saved.failed:
		_end(false, saved.error)
		return
	var level := checkpoint.level
	var rating := score if _trainee.is_in_self_play() else NAN
	var reward: float = _trainee.brain.get_mean_reward()
	var row := [checkpoint.steps, checkpoint.seconds, score, played]
	row += [reward, _trainee.loss(), level, rating]
	# A spreadsheet may have the log locked, which is no reason to stop.
	value_of(_output.add_to_log(row), null)
	_reporter.report_score(score, is_best)
	_schedule.plan_evaluation(decisions)
	_node.evaluated.emit(score)
	if episodes and _schedule.has_reached_goal(score if checkpoint.level == level else -INF):
		_end(true, "")
	elif episodes and checkpoint.level != level:
		value_of(_save(false), null)


func _is_learning_nothing() -> bool:
	var agents := episodes.agent_count(_trainee.brain.get_agent_count())
	var steps := _reporter.new_steps()
	var is_overdue := Watchdog.expects_a_rollout(steps, _trainee.brain.rollout, agents)
	return is_overdue and _trainee.learning.rollouts == 0


func _save(is_best: bool) -> Result:
	checkpoint.seconds = _reporter.seconds()
	checkpoint.optimizer = _trainee.learning.optimizer()
	return _output.save(checkpoint, _trainee.policy(), is_best)


func _end(ok: bool, error: String) -> void:
	episodes = null
	_clock.stop()
	# The game that follows must not have the same luck at every launch.
	randomize()
	_trainee.learning.observed.disconnect(_on_observed)
	_trainee.learning.kept.disconnect(_on_kept)
	_trainee.brain._episode_filter = Callable()
	_trainee.brain.tree_exiting.disconnect(cancel)
	_trainee.learning.catch_up()
	var has_trained := _reporter.new_steps() > 0 and _trainee.policy() != null
	var saved := _save(false) if has_trained else Result.of()
	error = error if error else saved.error
	ok = ok and not error
	if ok and not _best:
		_trainee.brain.load_model(_output.model_path)
	_trainee.hand_back(_best if ok else null)
	_trainee = null
	_reporter.report_end(ok, has_trained and not saved.failed)
	announce_end(ok, error)


func _report_progress() -> void:
	if episodes:
		_reporter.report_progress(_trainee.brain, episodes.evaluation != null)
