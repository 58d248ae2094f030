@tool
extends "../training.gd"
## One training of a network, on samples that may keep coming.

const Feed := preload("feed.gd")
const ModelFile := preload("../../files/model_file.gd")
const NetworkModel := preload("model.gd")
const Port := preload("../../executors/port.gd")
const Samples := preload("../../values/samples.gd")
const LOSSES := ["auto", "mse", "huber", "bce", "cross_entropy"]
const OPTIMIZERS := ["adam", "adamw", "sgd"]
const STATE: Array[String] = ["phase", "step", "epoch", "cursor", "epoch_rows", "loss", "history"]
const ENDLESS := (1 << 31) - 1
## In one batch: with validation, and without, where the plan's ring of losses sets the limit.
const MOST_VALIDATED_EPOCHS := 16
const MOST_EPOCHS := 512
## Weights are read back once in as many slices as they have of these bytes.
const BYTES_A_SLICE := 1 << 18
const DIVERGED := (
	"Training diverged: the loss or the weights became NaN or infinite after %d steps. The model "
	+ "keeps the last weights whose loss was finite. Lower learning_rate, set clip_norm, or turn "
	+ "normalize on."
)
const NO_SPLIT := (
	"validation_share is %s, which does not split %d samples into some to train on and some to "
	+ "validate with, as patience needs. Try 0.2."
)

var _model: NetworkModel
# Takes the width of a row, and gives the first Samples.
var _source: Callable
var _file: ModelFile
var _feed: Feed
var _loss: String
var _first_count: int
var _target_width: int
var _held_out := 0
# The epochs that another device finished, and the losses that have been read.
var _earlier_epochs := 0
var _losses := PackedFloat32Array()
# The mutex guards these.
var _joining: Array[Samples] = []
var _history := PackedFloat32Array()


func _init(model: NetworkModel, settings: Dictionary, source: Callable) -> void:
	super(model.placement, settings)
	_model = model
	_source = source
	# Without an end, training on the CPU would take a whole core for good.
	pace.rests = settings.epochs == 0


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
	_earlier_epochs = _latest.iteration
	_losses.resize(_earlier_epochs)
	var result := Result.of() if _feed else _begin()
	result = result if result.failed else _open(_request())
	if result.failed:
		return result
	var session: Session = result.value
	if _target_width != session.ports.targets.width:
		var message := 'The targets have %d values each, but with this model "%s" takes %d.'
		return Result.failure(message % [_target_width, _loss, session.ports.targets.width])
	_feed.keeps_samples = _can_move() and session.device.begins_with("vulkan")
	_feed.rewind()
	return _follow(session)


func _clean_up(_outcome: Result) -> void:
	# The game may well save next, and then need not wait for this.
	if _file and _file == _model.latest():
		_file.to_content()
	_feed = null
	_source = Callable()


func _begin() -> Result:
	var result := Result.unless(_problem_with_settings())
	result = result if result.failed else _placement.choose(_settings.device, true)
	result = result if result.failed else _model.predictor(_settings)
	if result.failed:
		return result
	var ports: Dictionary = result.value.ports
	if "x" not in ports:
		return Result.failure("The model does not take one row at a time, so it cannot be trained.")
	_file = _model.latest()
	result = _source.call(ports.x.width)
	if result.failed:
		return result
	var samples: Samples = result.value
	if samples.count == 0:
		return Result.failure("The data set is empty. Add a sample before training.")
	var feed := Feed.new(samples, _file.labels, ports.x, ports.y.width)
	_choose_loss(samples, ports.y.width)
	result = feed.add(samples)
	result = result if result.failed else _hold_out()
	result = result if result.failed or not _settings.normalize else _normalize(samples)
	_feed = null if result.failed else feed
	return result


func _problem_with_settings() -> String:
	var problems: Array[String] = [
		Checks.choice("loss", _settings.loss, LOSSES),
		Checks.choice("optimizer", _settings.optimizer, OPTIMIZERS),
		Checks.count("epochs", _settings.epochs, 0),
		Checks.count("batch_size", _settings.batch_size),
		Checks.count("patience", _settings.patience, 0),
		Checks.count("seed", _settings.seed, 0),
		Checks.amount("learning_rate", _settings.learning_rate),
		Checks.amount("weight_decay", _settings.weight_decay, true),
		Checks.amount("clip_norm", _settings.clip_norm, true),
	]
	return Checks.first(problems)


@warning_ignore("integer_division")
func _choose_loss(samples: Samples, outputs: int) -> void:
	_first_count = samples.count
	_target_width = samples.targets.size() / samples.count
	_loss = _settings.loss
	if _loss == "auto" and outputs == 1:
		_loss = "bce" if samples.labels else "mse"
	elif _loss == "auto":
		_loss = "cross_entropy" if _target_width == 1 else "mse"


func _hold_out() -> Result:
	var share: float = _settings.validation_share
	if share == 0.0 and not _settings.patience:
		return Result.of()
	var is_share := share > 0.0 and share < 1.0
	_held_out = maxi(1, roundi(share * _first_count)) if is_share else _first_count
	return Result.unless("" if _held_out < _first_count else NO_SPLIT % [share, _first_count])


# A model that standardises its input already keeps the figures that it has.
func _normalize(samples: Samples) -> Result:
	if _file.tensors.has_all(ModelFile.Checks.STATISTICS):
		return Result.of()
	var wider: Result = _placement.choose(_settings.device, true).value.normalized(
		_file.architecture
	)
	if wider.failed:
		return wider
	var file := _file.with_graph(wider.value.graph, wider.value.tensors)
	var request := Request.training(
		file.architecture, "measure", _settings.batch_size, _settings.frozen_layers
	)
	request.programs = ["measure"]
	var result := _open(request)
	if result.failed:
		return result
	var session: Session = result.value
	var input := session.ports.x
	for first in range(0, samples.count, input.shape[0]):
		var count := mini(input.shape[0], samples.count - first)
		var batch := Batch.new()
		batch.write("x", samples.rows.slice(first * input.width, (first + count) * input.width))
		batch.write("count", count)
		batch.run("measure")
		batch.read(session.changing_ports())
		result = session.submit(batch, pace)
		if result.failed:
			var problem := input.problem_with(samples.rows, input.width)
			return Result.failure(problem) if problem else result
	_file = file.with_data(result.value.with_prefix())
	return Result.of()


func _request() -> Request:
	var plan := "train %s %s" % [_loss, _settings.optimizer.trim_suffix("w")]
	var request := Request.training(
		_file.architecture, plan, _settings.batch_size, _settings.frozen_layers
	)
	request.sizes = {"rows": _feed.size(), "capacity": _feed.capacity, "epochs": _last_epoch()}
	request.programs = [_step(), "check"] + (["validate"] if _held_out else [])
	return request


@warning_ignore("integer_division")
func _follow(session: Session) -> Result:
	var weights := session.changing_ports()
	var bytes := 0
	for name in weights:
		bytes += _file.tensors[name.trim_prefix(Port.TENSOR)].data.size()
	var batch := _first_batch(session)
	var state: Readout
	var slices := 0
	while not state or state.name_in("phase") in ["training", "validating"]:
		_add_samples(batch, session)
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
		_take(state, Port.TENSOR if state.name_in("phase") != "stalled" else "")
		batch = Batch.new()
		slices += 1
	return _end(session, state)


func _end(session: Session, last: Readout) -> Result:
	var state := last
	var prefix := "best/" if state.name_in("phase") == "stalled" else Port.TENSOR
	if not state.with_prefix(prefix):
		var batch := Batch.new()
		_read_weights(batch, Array(session.changing_ports()).map(_renamed.bind(prefix)))
		batch.read(STATE)
		var result := session.submit(batch, pace)
		if result.failed:
			return result
		state = result.value
		_take(state, prefix)
	if state.name_in("phase") == "diverged" or state.real("non_finite") != 0.0:
		return Result.failure(DIVERGED % state.whole("step"))
	return Result.of()


func _first_batch(session: Session) -> Batch:
	var batch := Batch.new()
	batch.write_tensors(_file.tensors, session.ports)
	(
		batch
		. write_all(
			{
				"validation_rows": _held_out,
				"split_rows": _first_count if _held_out else 0,
				"last_epoch": _last_epoch(),
				"patience": _settings.patience,
				"seed": _settings.seed,
				"rate": _settings.learning_rate,
				"shrinkage" if _settings.optimizer == "adamw" else "penalty":
				_settings.weight_decay,
				"clip_norm": _settings.clip_norm,
			}
		)
	)
	return batch


func _add_samples(batch: Batch, session: Session) -> void:
	_mutex.lock()
	var joining := _joining
	_joining = []
	_mutex.unlock()
	for samples in joining:
		var added := _feed.add(samples, session.ports)
		if added.failed:
			_complain(added.error)
	if _feed.send(batch):
		batch.write("rows", _feed.size() - _held_out)


# A step in the wrong phase does nothing, but is not free, so they are counted exactly.
func _add_steps(batch: Batch, state: Readout, batch_size: float) -> void:
	var steps := ceili((_feed.size() - _held_out) / batch_size)
	var checks := ceili(_held_out / batch_size)
	var cursor := state.whole("cursor") if state else 0
	var epochs := _last_epoch() - (state.whole("epoch") if state else 0)
	var is_validating := state != null and state.name_in("phase") == "validating"
	var left := ceili((state.whole("epoch_rows") - cursor) / batch_size) if cursor else steps
	if not _held_out:
		batch.repeat(_step(), left + steps * (mini(epochs, MOST_EPOCHS) - 1))
		return
	for epoch in mini(epochs, MOST_VALIDATED_EPOCHS):
		var is_under_way := is_validating and epoch == 0
		if not is_under_way:
			batch.repeat(_step(), steps if epoch else left)
		batch.repeat(
			"validate", ceili((_held_out - cursor) / batch_size) if is_under_way else checks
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
		_file = _file.with_data(weights, _feed.labels)
		_publish(_hand_over, _losses.size(), _losses[-1] if _losses else state.real("loss"))


func _hand_over() -> void:
	_model.publish(_file)
	_history.append_array(_losses.slice(_history.size()))


func _step() -> String:
	return "clipped_step" if _settings.clip_norm > 0.0 else "step"


func _last_epoch() -> int:
	return _settings.epochs - _earlier_epochs if _settings.epochs else ENDLESS


static func _position(state: Readout) -> Array:
	return ["phase", "step", "epoch", "cursor"].map(state.whole)


static func _renamed(port: String, prefix: String) -> String:
	return prefix + port.trim_prefix(Port.TENSOR)
