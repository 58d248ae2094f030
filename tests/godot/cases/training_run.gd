# gdlint: disable=max-public-methods
extends "brain.gd"
## KomputeTrainingRun, and learning in a loop with no frames.
## The `everywhere_` cases suit every back end, and the `once_` cases run only on the CPU.

const Run := preload("res://addons/kompute/nodes/training_run.gd")
const PATH := "user://runs/doors.kpmodel"
const CHECKPOINT := "user://runs/doors.checkpoint.kpmodel"
const LOG := "user://runs/doors.training.csv"

var training: Run
var scores := []
var updates := []


## Notes every delta, and what the engine tells its scripts.
class Witness:
	extends Node
	var deltas := {}
	var ticks := 0
	var idle_seconds := 0.0

	func _physics_process(delta):
		ticks += 1
		deltas[[delta, Engine.physics_ticks_per_second, Engine.time_scale]] = true

	func _process(delta):
		idle_seconds += delta


func test_runs(chosen, pattern):
	device = chosen
	await run_all(pattern)
	# Quitting in the middle of a run leaves a checkpoint.
	renew()
	training.model_path = "user://quit.kpmodel"
	doors(8)
	training.start()
	await ticks(40)


func renew(keeps_files := false):
	if is_instance_valid(training):
		training.free()
	super()
	if not keeps_files and DirAccess.dir_exists_absolute("user://runs"):
		for file in DirAccess.get_files_at("user://runs"):
			DirAccess.remove_absolute("user://runs/" + file)
	brain.decision_interval = 1
	brain.gpu_budget_ms = 0.1
	scores = []
	updates = []
	brain.progress.connect(func(iteration, _loss): updates.append(iteration))
	training = Run.new()
	training.autostart = false
	training.steps = 3072
	training.evaluation_interval = 1024
	training.model_path = PATH
	training.evaluated.connect(func(score): scores.append(score))
	add_child(training)


func doors(count: int) -> Array:
	return crowd(count, open_the_door)


## Each episode has `length` decisions, and each of those earns `reward`.
func pacer(length: int, reward: float) -> Puppet:
	var rule := func(puppet):
		puppet.add_reward(reward)
		if length and puppet.acted % length == 0:
			puppet.end_episode()
	return crowd(1, rule)[0]


func finish() -> bool:
	training.start()
	var ok: bool = await training.finished
	# A node cannot be freed while it emits.
	await frames(1)
	return ok


func check_refusal(pattern: String):
	check_equal(await finish(), false)
	check_logged(training, pattern)


func engine_settings() -> Array:
	return [
		[Engine.physics_ticks_per_second, Engine.time_scale, Engine.max_fps],
		[Engine.max_physics_steps_per_frame, Engine.physics_jitter_fix, get_tree().paused],
		[OS.low_processor_usage_mode_sleep_usec, OS.delta_smoothing],
		[RenderingServer.render_loop_enabled, DisplayServer.window_get_vsync_mode()],
	]


func weights(path: String) -> Dictionary:
	var files: GDScript = load("res://addons/kompute/files/files.gd")
	var tensors: Dictionary = files.unpack("kpmodel", files.read(path).value, path).value.tensors
	var data := {}
	for tensor in tensors:
		data[tensor] = tensors[tensor].data
	return data


func trainer_state() -> Dictionary:
	return load("res://addons/kompute/files/checkpoint.gd").read(CHECKPOINT).value.optimizer.state


func everywhere_a_run_learns_from_every_rollout_and_repeats():
	var outcomes := []
	for attempt in 2:
		renew()
		brain.mode = "play"
		var puppets := doors(16)
		check_equal(await finish(), true)
		check_equal(training.get_steps_done(), 3072)
		check_equal(updates, range(1, brain._host().learning.rollouts + 1))
		check(updates.size() >= 12, updates)
		check_equal([scores.size(), scores[-1], training.get_best_score()], [3, 1.0, 1.0])
		check_equal(brain.mode, "play")
		check_equal(doors_for_each_cue(puppets[0]), [0, 1, 2])
		outcomes.append([scores, weights(CHECKPOINT)])
	check(outcomes[0] == outcomes[1], "one seed gives the same weights")
	var rows := FileAccess.get_file_as_string(LOG).strip_edges().split("\n")
	check_equal(
		[rows.size(), rows[3].get_slice(",", 0), rows[3].get_slice(",", 2)], [4, "3072", "1.0"]
	)


func everywhere_a_tight_loop_learns():
	brain.decision_interval = 0
	doors(16)
	for turn in 192:
		brain.decide()
	check_equal(updates, range(1, 13))
	check(brain.model != null, "the brain has a model")
	check_equal(brain.save_model("user://loop.kpmodel"), OK)
	renew()
	brain.mode = "play"
	check_equal(brain.load_model("user://loop.kpmodel"), OK)
	check_equal(doors_for_each_cue(crowd(1)[0]), [0, 1, 2])


func once_a_run_in_self_play_resumes_with_its_rating():
	var ratings := []
	for steps in [2048, 2056]:
		renew(steps > 2048)
		brain.self_play = true
		training.steps = steps
		training.started.connect(func(): ratings.append(brain.get_rating()))
		for puppet in doors(16).slice(8):
			puppet.team = 1
		check_equal(await finish(), true)
		check_equal(training.get_steps_done(), steps)
		ratings.append(scores[-1])
	check(ratings[0] == 1200.0 and ratings[1] > 1250.0, ratings)
	check(is_equal_approx(ratings[2], ratings[1]) and ratings[3] >= ratings[2] - 32.0, ratings)


func everywhere_a_run_resumes_with_its_optimizer():
	doors(16)
	training.steps = 1024
	training.evaluated.connect(func(_score): training.level = 7)
	await finish()
	var before := trainer_state()
	check_equal(before.step, 8.0 * updates.size())
	renew(true)
	doors(16)
	training.steps = 1536
	check_equal(await finish(), true)
	check_equal([training.level, training.get_steps_done()], [7, 1536])
	check_equal(trainer_state().step, before.step + 8.0 * updates.size())
	check(trainer_state().second_mass > before.second_mass, "Adam's averages went on")
	# The new level had no score yet, so the run began with one.
	check_equal(FileAccess.get_file_as_string(LOG).strip_edges().split("\n").size(), 4)
	# With nothing left to do, it only hands the best model over.
	renew(true)
	training.steps = 1536
	check_equal([await finish(), scores], [true, []])
	check(brain.model.content == FileAccess.get_file_as_bytes(PATH), "it has the best model")


func everywhere_time_keeps_its_meaning():
	Engine.max_fps = 30
	var before := engine_settings()
	var witness := Witness.new()
	var timer := Timer.new()
	var rings := []
	timer.wait_time = 0.1
	timer.autostart = true
	timer.timeout.connect(func(): rings.append(witness.ticks))
	pacer(5, 1.0)
	training.steps = 600
	training.evaluation_episodes = 1
	await frames(1)
	training.start()
	brain.add_child(witness)
	brain.add_child(timer)
	var tweened := []
	create_tween().tween_interval(2.0).finished.connect(func(): tweened.append(witness.ticks))
	await training.finished
	check_equal(witness.deltas.keys(), [[1.0 / 60.0, 60, 1.0]])
	check(absf(witness.idle_seconds - witness.ticks / 60.0) < 0.02, witness.idle_seconds)
	check(absf(rings.size() - witness.ticks / 6.0) <= 1.0, rings.size())
	check(absi(tweened[0] - 120) <= 1, tweened)
	check_equal(engine_settings(), before)
	Engine.max_fps = 0


func once_a_tight_loop_imitates():
	brain.mode = "imitate"
	brain.examples = 256
	brain.batch_size = 16
	var teacher: Puppet = crowd(1)[0]
	teacher.is_demonstrator = true
	for turn in 256:
		teacher.seen = PackedFloat32Array([turn % 3 * 100, 0.5, 0])
		teacher.shown = [0, 0, turn % 3]
		brain.decide()
	check_equal(doors_for_each_cue(crowd(1)[0]), [0, 1, 2])


func once_a_game_may_drive_the_run_with_no_frames():
	brain.decision_interval = 0
	doors(16)
	var before := engine_settings()
	training.target_score = 1.0
	training.steps = 100_000
	training.start()
	while training.is_running():
		brain.decide()
	check_equal(scores[-1], 1.0)
	check(training.get_steps_done() <= 3072, "it stopped at the score")
	check_equal(engine_settings(), before)
	check_equal(await training.finished, true)


func once_short_and_unfinished_episodes_get_no_more_weight():
	pacer(2, 1.0)
	pacer(37, 1.0)
	training.steps = 200
	training.evaluation_episodes = 4
	await finish()
	check_equal(scores, [19.5])


func once_evaluation_stays_out_of_training():
	var tried := {true: {}, false: {}}
	var rule := func(puppet):
		tried[training.is_evaluating()][puppet.row[0]] = true
		puppet.add_reward(1000.0 if training.is_evaluating() else 1.0)
		if puppet.acted % 7 == 0:
			puppet.end_episode()
	crowd(4, rule)
	training.steps = 600
	training.evaluation_interval = 300
	await finish()
	check_equal([scores, brain.get_mean_reward()], [[7000.0, 7000.0], 7.0])
	check(tried[true].size() <= 2 and tried[false].size() > 100, "only training explores")
	var mean_return: float = weights(CHECKPOINT)["return.mean"].decode_float(0)
	check(mean_return > 0.0 and mean_return < 20.0, mean_return)


func once_episodes_need_no_end():
	pacer(0, 1.0)
	pacer(0, 2.0)
	training.steps = 200
	training.evaluation_interval = 100
	training.longest_episode = 50
	await finish()
	check_equal(scores, [75.0, 75.0])


func once_agents_may_vanish_instead():
	var rule := func(puppet):
		puppet.add_reward(1.0)
		if puppet.acted == 5:
			crowd(1, puppet.rule)
			puppet.queue_free()
	crowd(3, rule)
	training.steps = 100
	await finish()
	check_equal(scores, [5.0])


func once_the_best_model_is_kept_for_each_level():
	var pay := [3.0, 1.0, 9.0, 2.0, 1.0]
	var saved := []
	var rule := func(puppet):
		puppet.add_reward(pay[scores.size()] if training.is_evaluating() else puppet.row[0])
		puppet.end_episode()
	crowd(16, rule)
	training.steps = 2560
	training.evaluation_interval = 512
	training.target_score = 9.0
	training.evaluated.connect(
		func(score):
			saved.append(FileAccess.get_file_as_bytes(PATH))
			training.level += int(score == 9.0)
	)
	await finish()
	check_equal([scores, training.get_best_score()], [pay, 2.0])
	check_equal(saved.map(saved.find), [0, 0, 2, 3, 3])
	check(brain.model.content == saved[3] and not brain.is_training(), "it plays the best")


func once_other_files_are_not_overwritten():
	doors(16)
	training.steps = 256
	DirAccess.make_dir_recursive_absolute("user://runs")
	FileAccess.open(PATH, FileAccess.WRITE).store_string("mine")
	await check_refusal("exists, and is not from this run")
	check_equal(FileAccess.get_file_as_string(PATH), "mine")
	DirAccess.remove_absolute(PATH)
	FileAccess.open(CHECKPOINT, FileAccess.WRITE).store_string("cut short")
	await check_refusal("checkpoint.kpmodel is damaged.*turn resume off")
	training.resume = false
	check_equal(await finish(), true)
	check_equal(FileAccess.get_file_as_string(CHECKPOINT + ".old-1"), "cut short")
	# The brain's own file may be replaced, once it has been scored and copied.
	var own := FileAccess.get_file_as_bytes(PATH)
	DirAccess.remove_absolute(CHECKPOINT)
	renew(true)
	doors(16)
	training.steps = 256
	brain.load_model(PATH)
	check_equal([await finish(), scores.size()], [true, 2])
	check(FileAccess.get_file_as_bytes(PATH + ".old-2") == own, "the model was copied")


func once_cancelling_or_freeing_leaves_a_checkpoint():
	var before := engine_settings()
	for ending in ["cancel", "free the brain", "free the run"]:
		renew()
		doors(16)
		training.start()
		await ticks(24)
		var done := training.get_steps_done()
		match ending:
			"cancel":
				training.cancel()
			"free the brain":
				brain.free()
			_:
				training.free()
		check_equal(engine_settings(), before)
		renew(true)
		training.start()
		check(done > 256 and training.get_steps_done() == done, ending)


func once_it_starts_by_itself_with_what_is_set_after_adding_it():
	training.free()
	training = Run.new()
	add_child(training)
	training.steps = 256
	training.model_path = PATH
	doors(16)
	check_equal([await training.finished, training.get_steps_done()], [true, 256])
	check(FileAccess.file_exists(PATH), "it wrote the model")


func once_the_manuals_samples_run():
	training.steps = 5120
	doors(16)
	var game: Node = load("res://sample.gd").new()
	game.run = training
	game.brain = brain
	brain.add_child(game)
	game.train_now()
	check_equal(game.courses, [0, 1, 2, 3])


func once_what_is_wrong_is_said():
	training.steps = 0
	await check_refusal("steps is 0")
	training.steps = 100
	training.model_path = "user://model.onnx"
	await check_refusal("ends in .kpmodel")
	training.model_path = PATH
	var other := Brain.new()
	add_child(other, false, INTERNAL_MODE_BACK)
	await check_refusal("several brains")
	other.free()
	var blind: Puppet = crowd(1)[0]
	blind.seen = [1]
	training.steps = 5000
	training.evaluation_interval = 5000
	await check_refusal("None of the agents' decisions")
	check_logged(brain, "its observation")
	blind.free()
	doors(1)
	brain.epochs = 0
	await check_refusal("The brain failed.*epochs is 0")
	check_logged(brain, "epochs is 0")
	brain.free()
	await check_refusal("has no KomputeBrain")
