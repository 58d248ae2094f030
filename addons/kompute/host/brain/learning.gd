@tool
extends "../training.gd"
## A brain's learning: update after update, until it is cancelled.

const BrainModel := preload("model.gd")
const Checkpoint := preload("../../files/checkpoint.gd")
const Experience := preload("experience.gd")
const MOST_ROWS := 1 << 22
const DIVERGED := (
	"The update diverged: its loss or its weights became NaN or infinite. The policy is as it was "
	+ "before. Lower the learning rate."
)
## An update that makes the policy worse is dropped. This many in a row are an error.
const MOST_SETBACKS := 5
const WORSE := (
	"Learning diverged: its updates make the policy worse, and have been dropped. The policy is as "
	+ "it was before them. Lower the learning rate."
)

## As the latest update in lockstep left it. Set before the first update, it is where that begins.
var optimizer: Checkpoint.Optimizer

var _model: BrainModel
var _experience: Experience
var _imitates: bool
var _setbacks := 0
# The mutex guards what follows it. These are the settings that have changed since the last update.
var _changes := {}
var _rollout := {}
var _is_busy := false
# In lockstep an update waits here, so that agents get it at a moment that the game chooses.
var _is_in_lockstep := false
var _held: Callable


func _init(model: BrainModel, settings: Dictionary, experience: Experience) -> void:
	super(model.placement, settings)
	_model = model
	_experience = experience
	_imitates = settings.mode == "imitate"
	experience.examples.announce_to(_woken)
	# Imitation always has work, so on the CPU it would take a whole core for good.
	pace.has_cpu_budget = _imitates


## Changes settings from the next update on. The sizes and the device stay as they are.
func retune(settings: Dictionary) -> void:
	_mutex.lock()
	_changes = settings.duplicate()
	_changes.erase("device")
	_mutex.unlock()


## Asks for an update. This rollout replaces one that still waits, and imitation needs none. In
## lockstep the update keeps to no budget, and agents get it only through [method release].
func give(rollout: Dictionary, is_in_lockstep: bool) -> void:
	_mutex.lock()
	_rollout = rollout
	_is_busy = true
	_is_in_lockstep = is_in_lockstep
	pace.is_awaited = is_in_lockstep
	_mutex.unlock()
	_woken.post()


## Whether it has learned from all that it was given, or never will.
func is_idle() -> bool:
	_mutex.lock()
	var has_no_work := not _is_busy or _result != null
	_mutex.unlock()
	return has_no_work


## Gives agents the update that was held back, if there is one.
func release() -> void:
	_mutex.lock()
	var held := _held
	_held = Callable()
	_mutex.unlock()
	if held.is_valid():
		held.call()


func _train() -> Result:
	var result := Result.unless(_problem_with_settings())
	result = result if result.failed else _model.check(_settings)
	if result.failed:
		return result
	if not _model.latest().is_policy():
		return Result.failure(
			'This model was not trained by a brain, so it can only play. Set mode to "play".'
		)
	var request := Request.learning(_model.latest().architecture, _settings.mode, _settings)
	request.programs = ["prepare", "clipped_step", "check"] + ([] if _imitates else ["estimate"])
	result = _open(request)
	if result.failed:
		return result
	var session: Session = result.value
	_announce(session)
	result = _restore_optimizer(session)
	while not (result.failed or pace.is_cancelled):
		var given := (
			_experience.examples.ports(session.sizes.rows) if _imitates else _take_rollout()
		)
		if given:
			result = _take_changes()
			result = result if result.failed else _update(session, given)
			# Small updates, back to back, would keep a core busy and leave the GPU idle.
			pace.skipped_frame = pace.frame
		_mutex.lock()
		# Whoever waits for a failed update should wake to find it ended.
		_is_busy = result.failed or not _rollout.is_empty()
		_mutex.unlock()
		if not given:
			pace.device_ms = 0.0
			_woken.wait()
	return result


func _restore_optimizer(session: Session) -> Result:
	# A model that has gained an observation or an action has other weights than the checkpoint's.
	if not optimizer or optimizer.size() != session.ports.first.shape[0]:
		return Result.of()
	var batch := Batch.new()
	batch.write_all(optimizer.state.merged(optimizer.moments))
	return session.submit(batch, pace)


func _take_rollout() -> Dictionary:
	_mutex.lock()
	var rollout := _rollout
	_rollout = {}
	_mutex.unlock()
	return rollout


func _take_changes() -> Result:
	_mutex.lock()
	_settings.merge(_changes, true)
	_changes = {}
	_mutex.unlock()
	return Result.unless(_problem_with_settings())


func _problem_with_settings() -> String:
	var problems: Array[String] = [
		Checks.count("rollout", _settings.rollout, Experience.SHORTEST_STRETCH, MOST_ROWS),
		Checks.count("batch_size", _settings.batch_size, 1, MOST_ROWS),
		Checks.count("examples", _settings.examples, 1, MOST_ROWS),
		Checks.count("epochs", _settings.epochs),
		Checks.count("seed", _settings.seed, 0),
		Checks.share("discount", _settings.discount),
		Checks.share("entropy", _settings.entropy),
		Checks.amount("learning_rate", _settings.learning_rate),
	]
	return Checks.first(problems)


# Agents get an update whole or not at all.
func _update(session: Session, given: Dictionary) -> Result:
	var file := _model.latest()
	# With memory, the plan's rows are sequences.
	var rows := ceili(given.get("count", session.sizes.rows) / float(session.sizes.steps))
	var values := given.merged({"rows": rows, "cursor": 0, "loss_sum": 0.0})
	values.merge({"rate": _settings.learning_rate, "seed": _settings.seed})
	if not _imitates:
		values.merge({"discount": _settings.discount, "entropy": _settings.entropy})
	var batch := Batch.new()
	batch.write_tensors(file.tensors, session.ports)
	batch.write_all(values)
	if not _imitates:
		batch.run("estimate", session.sizes.chunks)
	batch.run("prepare")
	batch.run("check")
	var epochs: int = 1 if _imitates else _settings.epochs
	batch.run("clipped_step", epochs * ceili(values.rows / float(session.sizes.batch)))
	batch.run("check")
	var verdicts: PackedStringArray = ["non_finite", "is_worse", "phase", "epoch", "history"]
	batch.read(session.changing_ports() + verdicts)
	var is_held := _is_in_lockstep
	if is_held:
		batch.read(Checkpoint.MOMENTS + ["step", "first_mass", "second_mass"])
	var result := session.submit(batch, pace)
	if result.failed:
		return result
	var state: Readout = result.value
	if state.name_in("phase") != "training" or state.real("non_finite") != 0.0:
		return Result.failure(DIVERGED)
	if state.whole("epoch") == 0:
		return Result.failure(NO_PROGRESS)
	optimizer = _optimizer_in(state) if is_held else null
	_setbacks = _setbacks + 1 if state.real("is_worse") != 0.0 else 0
	if _setbacks:
		return Result.unless(WORSE if _setbacks >= MOST_SETBACKS else "")
	var last: int = (state.whole("epoch") - 1) % session.ports.history.shape[0]
	var updated := file.with_data(state.with_prefix())
	var loss := state.real("history", 2 * last)
	_mutex.lock()
	_held = _publish.bind(_model.publish.bind(updated), _latest.iteration + 1, loss)
	_mutex.unlock()
	if not is_held:
		release()
	return result


static func _optimizer_in(state: Readout) -> Checkpoint.Optimizer:
	var found := Checkpoint.Optimizer.new()
	for port in Checkpoint.MOMENTS:
		found.moments[port] = state.parts[port]
	for port: String in ["step", "epoch"]:
		found.state[port] = state.whole(port)
	for port: String in ["first_mass", "second_mass"]:
		found.state[port] = state.real(port)
	return found
