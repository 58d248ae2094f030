@tool
extends RefCounted
## Fits a network to its samples before it trains: its features, its input's width, its scaling.
##
## kpcore/nn/adapting.py does the same in Python, and explains the constants.

const Balance := preload("balance.gd")
const Executor := preload("../../executors/executor.gd")
const Features := preload("../../values/features.gd")
const Floats := preload("../../values/floats.gd")
const ModelFile := preload("../../files/model_file.gd")
const Objective := preload("objective.gd")
const Result := preload("../../values/result.gd")
const Rows := preload("../../values/rows.gd")
const Samples := preload("../../values/samples.gd")
const Scale := preload("scale.gd")
const Survey := preload("../../values/survey.gd")
const Variants := preload("variants.gd")
const INPUT := ModelFile.Checks.STATISTICS
const TARGET := ModelFile.Checks.TARGET_STATISTICS
const SAMPLED_PIXELS := 1 << 14
const MOST_STRAY_TARGETS := 0.005
const OUT_OF_REACH := 10.0
const TOO_NARROW := (
	"The columns make %d features, with one for each category, but the model takes %d. Give it "
	+ "that input_shape, or begin it with a linear layer."
)
const BOUNDED := (
	"The targets reach about %d, but the model ends in a %s, which stays within ±1. Leave that "
	+ "layer out."
)

## The adapted model. If the original was trained, this one gives the same predictions. It is the
## very same file if nothing had to change.
var exact: ModelFile
## Null, or a model with the new scaling and the old weights, for features that have far outgrown
## their old range. It trains better than [member exact], but its predictions differ.
var loosened: ModelFile
## Only its limits are used, which clip targets that are outliers.
var target_features := Features.new()

var _executor: Executor
var _objective: Objective
var _is_new: bool
# What Executor.normalized gives, once that has been needed.
var _about: Dictionary
# The tensors in which the loosened model differs.
var _loose := {}
var _is_outgrown := false


func _init(executor: Executor, objective: Objective, file: ModelFile) -> void:
	_executor = executor
	_objective = objective
	exact = file
	_is_new = file.samples == 0


func fit(samples: Samples) -> Result:
	var normalize: Variant = _objective.normalize
	var is_first: bool = normalize is bool and normalize and INPUT[0] not in exact.tensors
	var result := _add_columns(samples.rows) if samples.rows.columns else Result.of()
	var is_ours := exact.samples >= 0 or INPUT[0] in exact.tensors
	var fewest := (
		mini(exact.samples, Survey.FEWEST_ROWS) if exact.samples >= 0 else Survey.FEWEST_ROWS
	)
	result = result if result.failed else exact.features.numbers(samples.rows)
	if result.failed or not (is_first or (normalize and is_ours and samples.count >= fewest)):
		return result
	result = _scale_input(result.value, is_first)
	if not result.failed and _objective.meaning_of(samples) == "numbers":
		result = _scale_targets(Rows.new(samples.targets, samples.target_width()))
	if _loose and not (_is_new or result.failed):
		var loose := exact.with_data(_loose)
		exact = Balance.evened(exact, _about, _objective.settings.frozen_layers)
		var is_large: bool = (
			_about.first and Balance.largest(exact, _about.first[0]) > Scale.OUTGROWN
		)
		loosened = loose if _is_outgrown or is_large else null
	return result


func _add_columns(rows: Rows) -> Result:
	var takes_names := _is_new and _objective.input_shape.size() == 1
	if not (exact.features.names or takes_names):
		return Result.failure(Features.NO_NAMES)
	var wider := exact.features.extended(rows)
	if wider.failed or wider.value == exact.features:
		return wider
	exact = exact.with_data({})
	exact.features = wider.value
	var count := exact.features.names.size()
	var width := exact.architecture.summary.row_size
	var described := _describe() if count > width else Result.of()
	if described.failed or count <= width:
		return described
	if _about.first.is_empty():
		return Result.failure(TOO_NARROW % [count, width])
	# The editor bakes only this one of the wider variants.
	exact = Variants.scaled(exact, _about) if _objective.normalize else exact
	exact = Variants.widened(exact, _about.first[0], Variants.width_for(count))
	if _is_new:
		_draw_weights(_about.first[0], count)
	return Result.of()


# As a first layer with so many inputs would have had them.
func _draw_weights(name: String, inputs: int) -> void:
	var random := RandomNumberGenerator.new()
	random.seed = _objective.settings.seed
	var weights := Floats.filled(Floats.count(exact.tensors[name].shape))
	for index: int in inputs * exact.tensors[name].shape[1]:
		weights[index] = random.randf_range(-1.0, 1.0) / sqrt(inputs)
	exact = exact.with_data({name: weights.to_byte_array()})


func _scale_input(numbers: Rows, is_first: bool) -> Result:
	var is_image := _objective.input_shape.size() == 3
	var matrix := _by_statistic(numbers, _objective.input_shape)
	var features := exact.features
	var width := exact.architecture.summary.row_size if features.names else matrix.width
	var old := _stored(INPUT, width).shifted(features.origins(width), 1.0)
	var found := _survey(old)
	found.limits = features.limits.duplicate()
	# The plan refuses what is no usable number, and says where it is.
	if not found.measure(matrix):
		return Result.of()
	found.pad(width)
	if not is_image and Features.listed(found.limits) != Features.listed(features.limits):
		features = features.with_limits(found.limits)
	var new := old if _is_new else old.followed(found)
	if is_first or (_is_new and (found.limits or not old.suits(found))):
		new = old.fitted(found, _is_new and not is_image)
	if not is_first and new.equals(old) and features == exact.features:
		return Result.of()
	var described := _describe()
	if described.failed or _about.input_problem:
		var refusal: String = _about.get("input_problem", "") + ' Set normalize to "auto".'
		return described if described.failed or not is_first else Result.failure(refusal)
	var has_moved := features.origins(width) != exact.features.origins(width)
	exact = exact.with_data({})
	exact.features = features
	if is_first or has_moved or not new.equals(old):
		_restate_input(old, new, is_first)
	return Result.of()


func _restate_input(old: Scale, new: Scale, is_first: bool) -> void:
	var layer := _unfrozen(_about.first)
	var origins := exact.features.origins(old.mean.size())
	# Only a linear layer can make up for another scale.
	var kept := new if layer or _is_new or is_first else old
	_state(INPUT, kept.shifted(origins, -1.0), new.shifted(origins, -1.0))
	_is_outgrown = not _is_new and (old.is_outgrown_by(new) or kept != new)
	if _is_new or not layer:
		return
	var weights := exact.floats(layer[0])
	var bias := Floats.widened(exact.floats(layer[1]))
	var spreads := new.spread()
	for place in old.mean.size():
		var shift := (new.mean[place] - old.mean[place]) * old.factor[place]
		for unit in bias.size():
			bias[unit] += shift * weights[place * bias.size() + unit]
			weights[place * bias.size() + unit] *= old.factor[place] * spreads[place]
	_set_layer(layer, weights, bias)


func _scale_targets(targets: Rows) -> Result:
	var matrix := _by_statistic(targets, _objective.output_shape)
	var old := _stored(TARGET, matrix.width)
	old.factor = old.spread()
	var found := _survey(old)
	found.most_strays = MOST_STRAY_TARGETS
	if not found.measure(matrix):
		return Result.of()
	if _objective.output_shape.size() != 3:
		target_features.limits = found.limits
	if _chosen(old, found).equals(old):
		return Result.of()
	var described := _describe()
	if described.failed:
		return described
	var size := 0.0
	for place in matrix.width:
		size = maxf(size, absf(found.mean[place]) + found.spread[place])
		if not _about.shifts:
			found.spread[place] = sqrt(found.spread[place] ** 2 + found.mean[place] ** 2)
			found.mean[place] = 0.0
	if _about.bound and size > OUT_OF_REACH:
		return Result.failure(BOUNDED % [size, _about.bound])
	if TARGET[0] in _about.tensors and not _chosen(old, found).equals(old):
		_restate_targets(old, _chosen(old, found))
	return Result.of()


func _restate_targets(old: Scale, new: Scale) -> void:
	var layer := _unfrozen(_about.last)
	var kept := new if layer or _is_new else old
	_state(TARGET, kept, new)
	_is_outgrown = _is_outgrown or (not _is_new and (new.is_outgrown_by(old) or kept != new))
	if _is_new or not layer:
		return
	var weights := exact.floats(layer[0])
	var bias := Floats.widened(exact.floats(layer[1]))
	var spreads := old.spread()
	for unit in bias.size():
		var ratio := spreads[unit] * new.factor[unit]
		bias[unit] = bias[unit] * ratio + (old.mean[unit] - new.mean[unit]) * new.factor[unit]
		for index in range(unit, weights.size(), bias.size()):
			weights[index] *= ratio
	_set_layer(layer, weights, bias)


func _chosen(old: Scale, found: Survey) -> Scale:
	return old.fitted(found) if _is_new and not old.suits(found) else old.followed(found)


func _survey(old: Scale) -> Survey:
	var found := Survey.new()
	if not _is_new:
		found.known_mean = old.mean
		found.known_spread = old.spread()
	return found


func _stored(names: Array[String], width: int) -> Scale:
	var scale := Scale.new(width)
	if exact.tensors.has_all(names) and names.all(_has_size.bind(width)):
		scale.mean = Floats.widened(exact.floats(names[0]))
		scale.factor = Floats.widened(exact.floats(names[1]))
	return scale


func _has_size(tensor: String, size: int) -> bool:
	return exact.tensors[tensor].data.size() == 4 * size


# Gives the exact model the first of these statistics, and the loosened one the second.
func _state(names: Array[String], kept: Scale, new: Scale) -> void:
	exact = Variants.scaled(exact, _about).with_data(_tensors(names, kept))
	_loose.merge(_tensors(names, new))


func _set_layer(layer: Array, weights: PackedFloat32Array, bias: PackedFloat64Array) -> void:
	for name: String in layer:
		_loose.get_or_add(name, exact.tensors[name].data)
	var data := {
		layer[0]: weights.to_byte_array(), layer[1]: Floats.flattened(bias).to_byte_array()
	}
	exact = exact.with_data(data)


func _unfrozen(layer: Array) -> Array:
	return [] if layer and layer[0].get_basename() in _objective.settings.frozen_layers else layer


func _describe() -> Result:
	var found := Result.of(_about) if _about else _executor.normalized(exact.architecture)
	_about = {} if found.failed else found.value
	return found


# The output is multiplied by the targets' spread, where the input is divided by its own.
static func _tensors(names: Array[String], scale: Scale) -> Dictionary:
	var factor := scale.spread() if names == TARGET else scale.factor
	return {
		names[0]: Floats.flattened(scale.mean).to_byte_array(),
		names[1]: Floats.flattened(factor).to_byte_array(),
	}


# A matrix with a column for each mean. Of images, it has only a sample of the pixels.
@warning_ignore("integer_division")
static func _by_statistic(rows: Rows, shape: Array) -> Rows:
	if shape.size() != 3:
		return rows
	var plane: int = shape[1] * shape[2]
	var pixels := PackedFloat64Array()
	for place in Survey.spread_out(rows.count * plane, SAMPLED_PIXELS):
		for channel: int in shape[0]:
			pixels.append(rows.given[place / plane * rows.width + channel * plane + place % plane])
	return Rows.new(pixels, shape[0])
