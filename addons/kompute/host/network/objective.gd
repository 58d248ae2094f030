@tool
extends RefCounted
## What a network's training is asked to do, checked against the model and the first samples.

const Checks := preload("../checks.gd")
const ClassWeights := preload("../../values/class_weights.gd")
const ModelFile := preload("../../files/model_file.gd")
const Samples := preload("../../values/samples.gd")
const LOSSES := ["auto", "mse", "huber", "bce", "cross_entropy"]
const OPTIMIZERS := ["adam", "adamw", "sgd"]
## kpcore/nn/intake.py explains these two.
const PRIOR := 1.5
const LARGEST_PRIOR := 0.05
const NO_SPLIT := (
	"validation_share is %s, which does not split %d samples into some to train on and some to "
	+ "validate with, as patience needs. Try 0.2."
)

## A copy of the node's properties.
var settings: Dictionary
## "auto", true or false.
var normalize: Variant
## Of one row. Named rows may yet widen the input.
var input_shape: Array
var output_shape: Array
var outputs: int
var loss: String
## How many samples there were at first, and how many of those are held out.
var first_count: int
var held_out := 0
var is_weighted: bool


func _init(properties: Dictionary) -> void:
	settings = properties
	normalize = settings.normalize


func problem_with_settings() -> String:
	var is_choice: bool = normalize is bool or str(normalize) == "auto"
	var problems: Array[String] = [
		Checks.choice("loss", settings.loss, LOSSES),
		Checks.choice("optimizer", settings.optimizer, OPTIMIZERS),
		Checks.unless(is_choice, "normalize", normalize, '"auto", true or false'),
		Checks.count("epochs", settings.epochs, 0),
		Checks.count("batch_size", settings.batch_size),
		Checks.count("patience", settings.patience, 0),
		Checks.count("seed", settings.seed, 0),
		Checks.amount("learning_rate", settings.learning_rate),
		Checks.amount("weight_decay", settings.weight_decay, true),
		Checks.amount("clip_norm", settings.clip_norm, true),
	]
	return Checks.first(problems)


## Chooses the loss and the split, or says why they do not suit. [param ports] are a predictor's.
func begin(samples: Samples, ports: Dictionary) -> String:
	input_shape = ports.x.shape.slice(1)
	output_shape = ports.y.shape.slice(1)
	outputs = ports.y.width
	first_count = samples.count
	is_weighted = samples.weights or ClassWeights.is_set(settings.class_weight)
	loss = settings.loss
	if loss == "auto" and outputs == 1:
		loss = "bce" if samples.labels else "mse"
	elif loss == "auto":
		loss = "cross_entropy" if samples.target_width() == 1 else "mse"
	var wanted := 1 if loss == "cross_entropy" else outputs
	if samples.target_width() != wanted:
		var message := 'The targets have %d values each, but with this model "%s" takes %d.'
		return message % [samples.target_width(), loss, wanted]
	var share: float = settings.validation_share
	if share != 0.0 or settings.patience:
		var is_share := share > 0.0 and share < 1.0
		held_out = maxi(1, roundi(share * first_count)) if is_share else first_count
	return "" if held_out < first_count else NO_SPLIT % [share, first_count]


## What a last layer's outputs are after training on these.
func meaning_of(samples: Samples) -> String:
	if loss in ["mse", "huber"]:
		var truths := samples.targets.count(0.0) + samples.targets.count(1.0)
		return "probabilities" if truths == samples.targets.size() else "numbers"
	return "binary_logits" if loss == "bce" and outputs > 1 else "logits"


## The penalty on large weights that a regression with scaled targets gets if weight_decay is 0.
func prior_for(file: ModelFile, rows: int) -> float:
	var name := ModelFile.Checks.TARGET_STATISTICS[1]
	var spreads := file.floats(name) if name in file.tensors else PackedFloat32Array()
	var is_ours: bool = spreads.count(1.0) < spreads.size() and normalize
	if not is_ours or settings.weight_decay or file.meaning != "numbers" or input_shape.size() != 1:
		return 0.0
	var features: int = file.features.names.size() if file.features.names else input_shape[0]
	return minf(PRIOR * features / rows, LARGEST_PRIOR)


func plan_name() -> String:
	return "train %s %s" % [loss, settings.optimizer.trim_suffix("w")]


## The program that takes a step.
func step() -> String:
	return "clipped_step" if settings.clip_norm > 0.0 else "step"


## The values of the plan's settings, by port.
func port_values() -> Dictionary:
	return {
		"validation_rows": held_out,
		"split_rows": first_count if held_out else 0,
		"patience": settings.patience,
		"seed": settings.seed,
		"rate": settings.learning_rate,
		"shrinkage" if settings.optimizer == "adamw" else "penalty": settings.weight_decay,
		"clip_norm": settings.clip_norm,
	}
