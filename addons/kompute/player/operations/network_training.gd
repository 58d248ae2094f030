@tool
extends "network_plans.gd"
## The part of network.gd that trains. bridge/training.py is its twin.

const DIVERGED := (
	"Training diverged: the loss or the weights became NaN or infinite after %d steps. The model "
	+ "keeps the last weights whose loss was finite. Lower learning_rate, set clip_norm, or turn "
	+ "normalize on."
)
const NO_ROOM := (
	"Training has room for %d samples, and these do not fit. Train again with a larger capacity, "
	+ "or with ring on."
)
const NO_SPLIT := (
	"validation_share is %s, which does not split %d samples into some to train on and some to "
	+ "validate with, as patience needs. Try 0.2."
)


func do_train(
	task: Task, handle: int, settings: Dictionary, budget_ms: float, samples: Dictionary
) -> Variant:
	var holder := _held(task, handle)
	if not (holder and _can_train(task, settings) and _are_sound(task, settings, budget_ms)):
		return null
	if not samples.count:
		return task.fail("The data set is empty. Add a sample before training.")
	var run := Run.new()
	run.settings = settings
	run.start = holder.model
	run.capacity = samples.get("capacity", samples.count)
	run.is_ring = samples.get("ring", false)
	if not _begin(task, run, samples):
		return null
	if "feed" in samples:
		run.refresh = samples.feed.call(run)
	holder.run = run
	holder.model = holder.model.changed({}, run.start.labels)
	run.executor.pacer.budget_ms = budget_ms
	task.report = {"iteration": 0, "loss": NAN, "device_ms": 0.0, "labels": run.start.labels}
	task.report.merge(_player.describe(task))
	var receive := _receive.bind(task, run, holder)
	var has_ended := await _follow(task, run.executor, run.regions(), run.go_on, receive)
	run.executor = null
	run.refresh = Callable()
	return task.report.merged({"content": holder.model.to_content()}) if has_ended else null


func do_add(task: Task, handle: int, samples: Dictionary) -> Variant:
	var holder := _held(task, handle)
	var run := holder.run if holder else null
	if not (run and run.executor):
		return null
	if not run.has_room(samples.count):
		return task.fail(NO_ROOM % run.capacity)
	var records: Variant = Samples.records(run, samples)
	if records is String:
		return task.fail(records)
	run.add(records)
	return null


func do_loss_history(task: Task, handle: int) -> Variant:
	var holder := _held(task, handle)
	return holder.run.history() if holder and holder.run else PackedFloat32Array()


func _can_train(task: Task, settings: Dictionary) -> bool:
	if not _player.renderer:
		task.fail("Training needs Python or a GPU. There is no Python. " + Backends.NO_RENDERER)
		return false
	var is_here: bool = settings.device in ["auto", "renderer"]
	return _require(task, is_here, "device", settings.device, "it once this training has finished")


func _are_sound(task: Task, settings: Dictionary, budget_ms: float) -> bool:
	return (
		_is_count(task, "epochs", settings.epochs, 0)
		and _is_count(task, "batch_size", settings.batch_size)
		and _is_count(task, "patience", settings.patience, 0)
		and _is_count(task, "seed", settings.seed, 0)
		and _is_amount(task, "learning_rate", settings.learning_rate)
		and _is_amount(task, "weight_decay", settings.weight_decay, true)
		and _is_amount(task, "clip_norm", settings.clip_norm, true)
		and _is_amount(task, "gpu_budget_ms", budget_ms)
	)


# Finds the run's plan, and loads it with the samples and the weights.
func _begin(task: Task, run: Run, samples: Dictionary) -> bool:
	var held_out := _held_out(task, run.settings, samples.count)
	var predicting: Baked = _plans(task, run.start) if held_out >= 0 else null
	if (
		not predicting
		or (run.settings.normalize and not _normalize(task, run, predicting, samples))
	):
		return false
	var settings := run.settings
	var found: Variant = run.start.training_plans(_player.library, settings)
	var baked: Baked = task.fail(found) if found is String else found
	var outputs := Floats.count(predicting.facts.output_shape)
	run.loss = Samples.usual_loss(samples, outputs) if settings.loss == "auto" else settings.loss
	var plan := _plan(task, baked, run, held_out > 0) if baked else {}
	if not plan:
		return false
	run.facts = predicting.facts.merged(baked.facts).merged(plan.facts)
	var records: Variant = Samples.records(run, samples)
	if records is String:
		task.fail(records)
	elif held_out + run.capacity > run.facts.capacity:
		var message := "The renderer takes up to %d of these samples, not %d. Use fewer."
		task.fail(message % [run.facts.capacity, held_out + run.capacity])
	else:
		var contents := run.first_contents(records, samples.count, held_out)
		run.executor = _load(task, _player.renderer, baked, plan, contents)
	if run.executor:
		run.write_weights()
	return run.executor != null


func _plan(task: Task, baked: Baked, run: Run, validates: bool) -> Dictionary:
	var optimizers: Dictionary = baked.facts.optimizers
	for choice: Array in [
		["loss", run.loss, baked.facts.losses], ["optimizer", run.settings.optimizer, optimizers]
	]:
		var wanted := "one of %s" % [choice[2].keys()]
		if not _require(task, choice[1] in choice[2], choice[0], '"%s"' % choice[1], wanted):
			return {}
	if baked.facts.losses[run.loss]:
		task.fail(baked.facts.losses[run.loss])
		return {}
	var kind: String = optimizers[run.settings.optimizer].plan
	return _plan_named(task, baked, "train %s %s %d" % [run.loss, kind, int(validates)])


# How many samples validate, or -1.
func _held_out(task: Task, settings: Dictionary, count: int) -> int:
	var share: float = settings.validation_share
	if share == 0.0 and not settings.patience:
		return 0
	if share > 0.0 and share < 1.0 and maxi(1, roundi(share * count)) < count:
		return maxi(1, roundi(share * count))
	task.fail(NO_SPLIT % [share, count])
	return -1


func _normalize(task: Task, run: Run, predicting: Baked, samples: Dictionary) -> bool:
	var facts := predicting.facts
	var width := Floats.count(facts.input_shape)
	if facts.normalized is String:
		task.fail(facts.normalized)
	elif facts.normalized and samples.rows.size() == width * samples.count:
		if _are_finite(task, samples.rows, width, "value"):
			run.start = run.start.normalized(
				facts.normalized, Samples.statistics(samples.rows, width, facts.normalized.shape)
			)
	return not task.has_failed()


func _receive(parts: Array[PackedByteArray], task: Task, run: Run, holder: Holder) -> bool:
	var state := run.note(parts[0])
	var weights := parts[2 if state.phase == "stalled" else 1]
	var is_finite := Floats.are_finite(weights)
	var goes_on: bool = state.phase in ["training", "validating"]
	if is_finite and state.step > 0 and holder.run == run:
		holder.model = run.start.unflattened(run.facts.trainable, weights)
		var loss: float = run.losses[-1] if run.losses else state.loss
		task.report.merge(
			{"iteration": state.epoch, "loss": loss, "labels": run.start.labels}, true
		)
	if state.phase == "diverged" or not (is_finite or goes_on):
		task.fail(DIVERGED % state.step)
	return goes_on
