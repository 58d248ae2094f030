@tool
extends "../training.gd"
## One training of a logistic regression. If it fails, the model is as it was before.

const ClassWeights := preload("../../values/class_weights.gd")
const Floats := preload("../../values/floats.gd")
const LogisticFile := preload("../../files/logistic_file.gd")
const LogisticModel := preload("model.gd")
const Penalty := preload("penalty.gd")
const Problem := preload("problem.gd")
const Safetensors := preload("../../files/safetensors.gd")
const STATE: Array[String] = ["status", "passes", "loss", "ceiling", "losses"]
## Steps after convergence do nothing, but are not free, so "auto" starts with only this many.
const FEWEST_STEPS := 16
const DIVERGED := (
	"Training diverged: the loss was %s after %d iterations at learning_rate %s. Lower "
	+ 'learning_rate, scale the features, or use solver="auto". The model is unchanged.'
)

var _model: LogisticModel
var _before: Callable
# As the game gave them, until they are packed.
var _given: Array
var _problem: Problem
var _losses := PackedFloat32Array()


func _init(model: LogisticModel, settings: Dictionary, rows: Variant, labels: Variant) -> void:
	super(model.placement, settings)
	_model = model
	_before = model.publish.bind(model.latest(), model.device())
	_given = [rows, labels]


func _train() -> Result:
	var result := Result.of() if _problem else _begin()
	if result.failed:
		return result
	var request := Request.built_in("logistic " + _settings.solver)
	request.sizes = {"rows": _problem.rows.count, "features": _problem.rows.width}
	request.sizes.classes = _problem.classes.size()
	request.sizes.weighted = int(not _problem.weights.is_empty())
	request.sizes.iterations = _settings.iterations
	request.programs = ["prepare", "step"]
	result = _open(request)
	return result if result.failed else _follow(result.value)


func _clean_up(outcome: Result) -> void:
	if outcome.failed:
		_publish(_before, _latest.iteration, _latest.loss)
	_given = []
	_problem = null


func _begin() -> Result:
	var problems: Array[String] = [
		Checks.choice("solver", _settings.solver, ["auto", "gd"]),
		Checks.amount("learning_rate", _settings.learning_rate),
		Checks.count("iterations", _settings.iterations),
		"" if _settings.l2 == -1.0 else Checks.amount("l2", _settings.l2, true),
	]
	if Checks.first(problems):
		return Result.failure(Checks.first(problems))
	var posed := Problem.pose(_given[0], _given[1], _settings)
	_given = []
	_problem = posed.value
	return posed


func _follow(session: Session) -> Result:
	var batch := _first_batch(session)
	var passes := 0
	var status := "running"
	_losses = []
	while status == "running":
		var most := mini(_settings.iterations + 1 - passes, session.ports.losses.shape[0] >> 1)
		batch.repeat("step", mini(most, maxi(FEWEST_STEPS, passes >> 1)) if _is_auto() else most)
		batch.read(session.changing_ports() + PackedStringArray(STATE))
		var result := session.submit(batch, pace)
		if result.failed:
			return result
		var state: Readout = result.value
		status = state.name_in("status")
		if status == "diverged":
			var numbers := [state.real("loss"), _settings.learning_rate].map(Floats.scientific)
			return Result.failure(DIVERGED % [numbers[0], state.whole("passes") - 1, numbers[1]])
		if status == "running" and state.whole("passes") == passes:
			return Result.failure(NO_PROGRESS)
		if passes == 0:
			_announce(session)
		passes = state.whole("passes")
		_take(session, state)
		batch = Batch.new()
	return Result.of()


func _first_batch(session: Session) -> Batch:
	var batch := Batch.new()
	var rows := _problem.rows
	var l2: float = _settings.l2
	if l2 == -1.0:
		l2 = Penalty.of(_problem) if _is_auto() else 0.0
	var values := {
		"rows": rows.count,
		"classes": _problem.classes.size(),
		"iterations": _settings.iterations,
		"learning_rate": _settings.learning_rate,
		"l2": l2,
		"targets": _problem.targets,
	}
	if "sample_weights" in session.ports:
		values.sample_weights = (
			_problem.weights if _problem.weights else Floats.filled(rows.count, 1.0)
		)
	batch.write_all(values)
	batch.write("x", rows.given, 0, rows.width)
	batch.run("prepare")
	return batch


func _take(session: Session, state: Readout) -> void:
	var passes := state.whole("passes")
	for index in range(_losses.size(), passes):
		_losses.append(state.real("losses", index % session.ports.losses.shape[0]))
	var status := state.name_in("status")
	var loss := state.real("loss")
	# The first pass only measures the start, and a loss over the ceiling may yet diverge.
	if status != "running" or (passes > 1 and loss <= state.real("ceiling")):
		var file := _file_from(state.with_prefix(), session.ports["tensor/weights"].width, status)
		_publish(_model.publish.bind(file, _settings.device), maxi(passes - 1, 0), loss)


# A plan may have room for more features and classes than there are.
func _file_from(parts: Dictionary, plan_features: int, status: String) -> LogisticFile:
	var features := _problem.rows.width
	var outputs := LogisticFile.output_count(_problem.classes.size())
	var weights := Floats.with_width(parts.weights, plan_features, features)
	var tensors := {
		"weights":
		Safetensors.Tensor.new([outputs, features], weights.slice(0, 4 * outputs * features)),
		"bias": Safetensors.Tensor.new([outputs], parts.bias.slice(0, 4 * outputs)),
		"losses":
		Safetensors.Tensor.new([maxi(_losses.size() - 1, 0)], _losses.slice(1).to_byte_array()),
	}
	for name: String in ["mean", "variance"]:
		var values: PackedByteArray = parts.get(name, PackedByteArray()).duplicate()
		values.resize(4 * features)
		tensors[name] = Safetensors.Tensor.new([features], values)
	var settings := {"solver": _settings.solver, "learning_rate": _settings.learning_rate}
	settings.iterations = _settings.iterations
	settings.l2 = null if _settings.l2 == -1.0 else _settings.l2
	settings.class_weight = ClassWeights.to_json(_settings.class_weight)
	var seen := _problem.total_weight if _is_auto() else 0.0
	var description := LogisticFile.describe(
		settings, _problem.classes, _problem.features, seen, status == "converged"
	)
	var file := LogisticFile.new(description, _problem.classes, tensors)
	file.features = _problem.features
	return file


func _is_auto() -> bool:
	return _settings.solver == "auto"
