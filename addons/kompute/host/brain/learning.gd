@tool
extends "../training.gd"
## A brain's learning: update after update, until it is cancelled.

const BrainModel := preload("model.gd")
const Experience := preload("experience.gd")
const MOST_ROWS := 1 << 22
const DIVERGED := (
	"The update diverged: its loss or its weights became NaN or infinite. The policy is as it was "
	+ "before. Lower the learning rate."
)
## An update that makes the policy worse is dropped. So many in a row are an error.
const MOST_SETBACKS := 5
const WORSE := (
	"Learning diverged: its updates make the policy worse, and have been dropped. The policy is as "
	+ "it was before them. Lower the learning rate."
)

var _model: BrainModel
var _experience: Experience
var _setbacks := 0
# The settings that have changed since the last update. The mutex guards them.
var _changes := {}


func _init(model: BrainModel, settings: Dictionary, experience: Experience) -> void:
	super(model.placement, settings)
	_model = model
	_experience = experience
	experience.announce_to(_woken)
	# Imitation always has work, so on the CPU it would take a whole core for good.
	pace.rests = settings.mode == "imitate"


## Changes settings from the next update on. The sizes and the device stay as they are.
func retune(settings: Dictionary) -> void:
	_mutex.lock()
	_changes = settings.duplicate()
	_changes.erase("device")
	_mutex.unlock()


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
	request.programs = ["prepare", "clipped_step", "check"]
	result = _open(request)
	if result.failed:
		return result
	var session: Session = result.value
	_announce(session)
	while not (result.failed or pace.is_cancelled):
		var given := _experience.take_examples() if pace.rests else _experience.take_rollout()
		if given:
			result = _take_changes()
			result = result if result.failed else _update(session, given)
			# Small updates, back to back, would keep a core busy and leave the GPU idle.
			pace.rests_in = pace.frame
		else:
			pace.device_ms = 0.0
			_woken.wait()
	return result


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
	var values := given.merged({"rows": _experience.rows, "cursor": 0, "loss_sum": 0.0})
	values.merge({"rate": _settings.learning_rate, "seed": _settings.seed})
	if not pace.rests:
		values.merge({"discount": _settings.discount, "entropy": _settings.entropy})
	var batch := Batch.new()
	batch.write_tensors(file.tensors, session.ports)
	batch.write_all(values)
	batch.run("prepare")
	batch.run("check")
	var epochs: int = 1 if pace.rests else _settings.epochs
	batch.run("clipped_step", epochs * ceili(values.rows / float(session.sizes.batch)))
	batch.run("check")
	var verdicts: PackedStringArray = ["non_finite", "is_worse", "phase", "epoch", "history"]
	batch.read(session.changing_ports() + verdicts)
	var result := session.submit(batch, pace)
	if result.failed:
		return result
	var state: Readout = result.value
	if state.name_in("phase") != "training" or state.real("non_finite") != 0.0:
		return Result.failure(DIVERGED)
	if state.whole("epoch") == 0:
		return Result.failure(NO_PROGRESS)
	_setbacks = _setbacks + 1 if state.real("is_worse") != 0.0 else 0
	if _setbacks:
		return Result.unless(WORSE if _setbacks >= MOST_SETBACKS else "")
	var last: int = (state.whole("epoch") - 1) % session.ports.history.shape[0]
	var updated := file.with_data(state.with_prefix())
	_publish(_model.publish.bind(updated), _latest.iteration + 1, state.real("history", 2 * last))
	return result
