@tool
extends "../training.gd"
## One training of a network, on samples that may keep coming.

const Adaptation := preload("adaptation.gd")
const Fallback := preload("fallback.gd")
const Feed := preload("feed.gd")
const ModelFile := preload("../../files/model_file.gd")
const NetworkModel := preload("model.gd")
const Objective := preload("objective.gd")
const Port := preload("../../executors/port.gd")
const Samples := preload("../../values/samples.gd")
const STATE: Array[String] = ["phase", "step", "epoch", "cursor", "epoch_rows", "loss", "history"]
const ENDLESS := (1 << 31) - 1
## In one batch: with validation, and without, where the plan's ring of losses sets the limit.
const MOST_VALIDATED_EPOCHS := 16
const MOST_EPOCHS := 512
## Weights are read back after each slice, but skip one slice for each this many bytes they have.
const BYTES_A_SLICE := 1 << 18
## kpcore/nn/intake.py explains these three.
const TRIED_ROWS := 128
const USEFUL_LOSS := 0.25
const LEAST_TRAVEL := 1e-3
const DIVERGED := (
	"Training diverged: the loss or the weights grew without bound after %d steps. The model is "
	+ "back at its last good weights. Lower learning_rate, or set clip_norm."
)

var _model: NetworkModel
# Takes the port for rows and the model's Features, and gives the first Samples.
var _source: Callable
var _objective: Objective
var _file: ModelFile
var _feed: Feed
var _fallback := Fallback.new()
# The epochs that earlier sessions finished, and the losses that have been read.
var _earlier_epochs := 0
var _losses := PackedFloat32Array()
# The mutex guards these.
var _joining: Array[Samples] = []
var _history := PackedFloat32Array()


func _init(model: NetworkModel, settings: Dictionary, source: Callable) -> void:
	super(model.placement, settings)
	_model = model
	_source = source
	_objective = Objective.new(settings)
	# Without an end, training on the CPU would take a whole core for good.
	pace.has_cpu_budget = settings.epochs == 0


## They join from the next epoch.
func add(samples: Samples) -> void:
	_mutex.lock()
	_joining.append(samples)
	_mutex.unlock()


## Whether it has yet to take in some samples.
func is_behind() -> bool:
	_mutex.lock()
	var has_any := not _joining.is_empty()
	_mutex.unlock()
	return has_any


## The mean loss of each epoch.
func history() -> PackedFloat32Array:
	_mutex.lock()
	var copy := _history.duplicate()
	_mutex.unlock()
	return copy


func _train() -> Result:
	var result := Result.of() if _feed else _begin()
	var goes_on := true
	while goes_on and not result.failed:
		_earlier_epochs = _latest.iteration
		_losses.resize(_earlier_epochs)
		result = _adapt()
		result = result if result.failed else _open(_request())
		result = result if result.failed else _follow(result.value)
		goes_on = result.value == true
	return result


func _clean_up(_outcome: Result) -> void:
	# The game may well save next, and then need not wait for this.
	if _file and _file == _model.latest():
		_file.to_content()
	_feed = null
	_source = Callable()


func _begin() -> Result:
	var result := Result.unless(_objective.problem_with_settings())
	result = result if result.failed else _placement.choose(_settings.device, true)
	result = result if result.failed else _model.predictor(_settings)
	if result.failed:
		return result
	var ports: Dictionary = result.value.ports
	if "x" not in ports:
		return Result.failure("The model does not take one row at a time, so it cannot be trained.")
	_file = _model.latest()
	_fallback.file = _file
	result = Result.unless(_file.architecture.training_problem())
	result = result if result.failed else _source.call(ports.x, _file.features)
	if result.failed:
		return result
	var samples: Samples = result.value
	if samples.count == 0:
		return Result.failure("The data set is empty. Add a sample before training.")
	var problem := _objective.begin(samples, ports)
	var feed := Feed.new(samples, _file, _objective)
	result = feed.add(samples)
	result = result if result.failed else Result.unless(problem)
	_feed = null if result.failed else feed
	return result


# Gives an Adaptation of the model to the samples that there are now.
func _survey() -> Result:
	var chosen := _placement.choose(_settings.device, true)
	var adaptation := Adaptation.new(chosen.value, _objective, _file)
	var fitted := chosen if chosen.failed else adaptation.fit(_feed.held())
	return fitted if fitted.failed else Result.of(adaptation)


func _adapt() -> Result:
	var result := _survey()
	if result.failed:
		return result
	var adaptation: Adaptation = result.value
	result = _use(adaptation.exact, adaptation)
	var steps := _last_epoch() * ceilf(_feed.size() / float(_settings.batch_size))
	if result.failed or not adaptation.loosened or _settings.learning_rate * steps <= LEAST_TRAVEL:
		return result
	result = _open(_request())
	result = result if result.failed else _try_out(result.value)
	if result.failed or result.value < USEFUL_LOSS:
		return result
	return _use(adaptation.loosened, adaptation)


# Gives whether the plan needs more room.
func _use(file: ModelFile, adaptation: Adaptation) -> Result:
	var samples := _feed.held()
	_file = file.with_data({})
	_file.samples = maxi(file.samples, samples.count) if file.samples >= 0 else -1
	_file.meaning = _objective.meaning_of(samples)
	var is_scaled: bool = _objective.normalize and Adaptation.TARGET[0] in file.tensors
	var targets := Array(samples.targets)
	_fallback.begin_anew(1.0 if is_scaled else maxf(1.0, maxf(targets.max(), -targets.min()) ** 2))
	return _feed.follow(_file, adaptation.target_features)


# Gives the model's mean loss on some of the samples.
func _try_out(session: Session) -> Result:
	var batch := _first_batch(session)
	var rows := mini(TRIED_ROWS, _feed.size() - _objective.held_out)
	batch.write("rate", 0.0)
	batch.run(_objective.step(), ceili(rows / float(session.sizes.batch)))
	batch.read(STATE + ["loss_sum"])
	var result := session.submit(batch, pace)
	if result.failed or result.value.name_in("phase") == "diverged":
		return result if result.failed else Result.of(INF)
	var state: Readout = result.value
	if state.whole("cursor") == 0:
		return Result.of(state.real("history"))
	return Result.of(state.real("loss_sum") * state.whole("epoch_rows") / state.whole("cursor"))


func _request() -> Request:
	var request := Request.training(
		_file.architecture, _objective.plan_name(), _settings.batch_size, _settings.frozen_layers
	)
	request.sizes = {"rows": _feed.size(), "capacity": _feed.room, "epochs": _last_epoch()}
	request.sizes.weighted = int(_objective.is_weighted)
	request.programs = [_objective.step(), "check"] + (["validate"] if _objective.held_out else [])
	return request


# Gives true if new samples call for another session.
@warning_ignore("integer_division")
func _follow(session: Session) -> Result:
	var weights := session.changing_ports()
	var bytes := 0
	for name in weights:
		bytes += _file.tensors[name.trim_prefix(Port.TENSOR)].data.size()
	var batch := _first_batch(session)
	# One step comes by itself, since later losses are judged by the first.
	batch.repeat(_objective.step(), 1)
	var state: Readout
	var slices := 0
	while not state or state.name_in("phase") in ["training", "validating"]:
		if state:
			var outgrown := _add_samples(batch, session)
			if outgrown.failed or outgrown.value:
				return outgrown if outgrown.failed else _end(session, state, true)
			_add_steps(batch, state, session.sizes.batch)
		if slices % (1 + bytes / BYTES_A_SLICE) == 0:
			_read_weights(batch, weights)
		batch.read(STATE)
		var result := session.submit(batch, pace)
		if result.failed or (state and _position(state) == _position(result.value)):
			return result if result.failed else Result.failure(NO_PROGRESS)
		state = result.value
		if slices == 0:
			_announce(session)
		_fallback.note_loss(state.real("loss"))
		var is_final := state.name_in("phase") not in ["training", "validating"]
		_take(state, "" if is_final or _fallback.is_vast(state.real("loss")) else Port.TENSOR)
		batch = Batch.new()
		slices += 1
	return _end(session, state, false)


func _end(session: Session, last: Readout, goes_on: bool) -> Result:
	var state := last
	var phase := state.name_in("phase")
	var prefix := "best/" if phase == "stalled" else Port.TENSOR
	if not state.with_prefix(prefix):
		var batch := Batch.new()
		_read_weights(batch, Array(session.changing_ports()).map(_renamed.bind(prefix)))
		batch.read(STATE)
		var result := session.submit(batch, pace)
		if result.failed:
			return result
		state = result.value
	var is_vast := phase == "finished" and _fallback.is_vast(_losses[-1])
	if phase == "diverged" or is_vast or state.real("non_finite") != 0.0:
		_publish(_model.publish.bind(_fallback.file), _latest.iteration, _latest.loss)
		return Result.failure(DIVERGED % state.whole("step"))
	_take(state, prefix)
	return Result.of(goes_on)


func _first_batch(session: Session) -> Batch:
	var batch := Batch.new()
	batch.write_tensors(_file.tensors, session.ports)
	batch.write_all(_objective.port_values().merged({"last_epoch": _last_epoch()}))
	_feed.rewind()
	_send(batch, session)
	return batch


# Gives whether the session no longer suits the samples.
func _add_samples(batch: Batch, session: Session) -> Result:
	_mutex.lock()
	var joining := _joining
	_joining = []
	_mutex.unlock()
	for samples in joining:
		var added := _feed.add(samples, session.ports)
		if added.failed:
			_complain(added.error)
	var result := _survey() if _feed.is_outdated else Result.of(false)
	if result.value is Adaptation:
		var has_changed: bool = result.value.exact != _file
		result = Result.of(true) if has_changed else _use(_file, result.value)
	if not (result.failed or result.value):
		_send(batch, session)
	return result


func _send(batch: Batch, session: Session) -> void:
	if _feed.send(batch, session.ports):
		batch.write("rows", _feed.size() - _objective.held_out)
		batch.write("prior", _objective.prior_for(_file, _feed.size()))


# A step in the wrong phase does nothing, but is not free, so they are counted exactly.
func _add_steps(batch: Batch, state: Readout, batch_size: float) -> void:
	var held_out := _objective.held_out
	var steps := ceili((_feed.size() - held_out) / batch_size)
	var checks := ceili(held_out / batch_size)
	var cursor := state.whole("cursor")
	var epochs := _last_epoch() - state.whole("epoch")
	var is_validating := state.name_in("phase") == "validating"
	var left := ceili((state.whole("epoch_rows") - cursor) / batch_size) if cursor else steps
	if not held_out:
		batch.repeat(_objective.step(), left + steps * (mini(epochs, MOST_EPOCHS) - 1))
		return
	for epoch in mini(epochs, MOST_VALIDATED_EPOCHS):
		var is_under_way := is_validating and epoch == 0
		if not is_under_way:
			batch.repeat(_objective.step(), steps if epoch else left)
		batch.repeat(
			"validate", ceili((held_out - cursor) / batch_size) if is_under_way else checks
		)


func _read_weights(batch: Batch, ports: PackedStringArray) -> void:
	batch.close_with("check")
	batch.read(ports + PackedStringArray(["non_finite"]))


# Notes the losses, and publishes the weights if they were read under this prefix.
func _take(state: Readout, prefix: String) -> void:
	var epoch := state.whole("epoch")
	var ring := state.parts.history.size() >> 3
	for ended in range(_losses.size() - _earlier_epochs, epoch):
		_losses.append(state.real("history", 2 * (ended % ring)))
	var weights: Dictionary = state.with_prefix(prefix) if prefix else {}
	var is_sound: bool = weights and (prefix != Port.TENSOR or state.real("non_finite") == 0.0)
	if is_sound and state.whole("step") > 0:
		_file = _file.with_data(weights, _feed.labels())
		_fallback.note_weights(_file, state.whole("step"), state.real("loss"))
		_publish(_hand_over, _losses.size(), _losses[-1] if _losses else state.real("loss"))


func _hand_over() -> void:
	_model.publish(_file)
	_history.append_array(_losses.slice(_history.size()))


func _last_epoch() -> int:
	return _settings.epochs - _earlier_epochs if _settings.epochs else ENDLESS


static func _position(state: Readout) -> Array:
	return ["phase", "step", "epoch", "cursor"].map(state.whole)


static func _renamed(port: String, prefix: String) -> String:
	return prefix + port.trim_prefix(Port.TENSOR)
