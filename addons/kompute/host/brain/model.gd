@tool
extends "../open_model.gd"
## A brain's policy, or a network that another tool trained as one. Any thread may use it.

const Extension := preload("extension.gd")
const Floats := preload("../../values/floats.gd")
const ForeignPolicy := preload("foreign_policy.gd")
const OwnPolicy := preload("own_policy.gd")
const Part := preload("part.gd")
const Recipe := preload("recipe.gd")
const Screen := preload("screen.gd")
const Spaces := preload("spaces.gd")

var spaces: Spaces
## The first check sets this, unless the model is another tool's.
var policy: OwnPolicy
## The numbers that each agent remembers from one decision to the next, once it has been checked.
var memory_width := 0

var _foreign: ForeignPolicy
# Plays past versions. With predictors of its own, neither side's weights are uploaded each time.
var _opponent_policy: OwnPolicy
# The design of the larger policy that the model must grow into, if it must.
var _extension := {}
var _random := RandomNumberGenerator.new()
var _is_checked := false
var _has_met_mask := false


func _init(where: Placement, settings: Variant, model: Model) -> void:
	super(where, Recipe, settings, model)
	spaces = Recipe.spaces(settings, model)
	_random.seed = settings.seed
	if not _problem and Recipe.is_extended(settings, model, spaces):
		_extension = Recipe.design(settings, model)
		# Brains that share the model without the new names must not be given these weights.
		_origin = var_to_str(_extension)


func check(settings: Dictionary) -> Result:
	_opening.lock()
	var result := Result.of() if _is_checked else super(settings)
	if not (result.failed or _is_checked):
		result = _check_own(latest()) if latest().is_policy() else _check_foreign(settings)
	_is_checked = not result.failed
	_opening.unlock()
	return result


## [code]settings.agents[/code] says how many there will be.
func prepare(settings: Dictionary) -> Result:
	var result := check(settings)
	var part := Part.new()
	part.question.count = maxi(settings.get("agents", 1), 1)
	part.question.observations = Floats.filled(part.question.count * spaces.observations.width)
	part.question.explores = settings.mode == "reinforce"
	result = result if result.failed else _ask(part, settings)
	if policy and not result.failed:
		policy.prepare_for_snapshots(latest(), part.question, settings)
	if settings.get("self_play") and part.question.explores and not result.failed:
		part.question.explores = false
		part.opponent = latest()
		result = _ask(part, settings)
		_opponent_policy.prepare_for_snapshots(latest(), part.question, settings)
	return result if result.failed else Result.of(true)


## Whether the pictures of sensors may stay on the GPU.
func takes_snapshots(settings: Dictionary) -> bool:
	return policy != null and policy.takes_snapshots(latest(), settings)


func publish(file: ModelFile) -> void:
	file.is_masked = file.is_masked or _has_met_mask
	super(file)


## A number that decides which actions are tried. Only the main thread may draw one.
func next_key() -> float:
	return _random.randf()


## Fills a part's answer in.
func answer(part: Part, settings: Dictionary) -> Result:
	var result := check(settings)
	if result.failed:
		return result
	var rows := part.question.observations
	part.left_out.merge(Screen.choices(part.faults, part.agents, rows, spaces.observations))
	result = _ask(part, settings)
	if result.code == Predictor.BAD_ROWS:
		part.left_out.merge(Screen.clean(part.faults, part.agents, rows, "observation"))
		result = _ask(part, settings)
	if result.failed:
		return result
	part.answer = result.value
	for row: int in part.left_out:
		_make_idle(part, row)
	_has_met_mask = _has_met_mask or (part.question.forbidden and part.answer.records)
	return Result.of()


func _ask(part: Part, settings: Dictionary) -> Result:
	if _foreign:
		return _foreign.answer(part.question, settings)
	if part.opponent:
		return _opponent_policy.answer(part.opponent, part.question, settings)
	return policy.answer(latest(), part.question, settings)


# An agent with bad input gets its first allowed choices, and the numbers nearest to zero.
func _make_idle(part: Part, row: int) -> void:
	var actions := spaces.actions
	var idle := spaces.action_order.to_scene(policy.bounds.idle) if policy else PackedFloat32Array()
	for field in actions.fields:
		var first := row * actions.choices + field.first_choice
		var marks := part.question.forbidden.slice(first, first + field.choices)
		for column in range(field.start, field.start + field.size):
			var value := idle[column] if idle else clampf(0.0, field.low, field.high)
			part.answer.actions[row * actions.width + column] = value + maxi(marks.find(0.0), 0)


func _check_own(file: ModelFile) -> Result:
	policy = OwnPolicy.new(placement, file, spaces)
	var apart := Placement.new(placement.executors)
	apart.skips_python = placement.skips_python
	_opponent_policy = OwnPolicy.new(apart, file, spaces)
	memory_width = policy.memory_width
	return policy.check(file)


func _check_foreign(settings: Dictionary) -> Result:
	_foreign = ForeignPolicy.new(placement, latest(), spaces)
	var result := _foreign.check(settings)
	memory_width = _foreign.memory_width
	return result


func _fitted(file: ModelFile, device: String) -> Result:
	if not _extension:
		return Result.of(file)
	var result := placement.check(request_for(file, {"device": device}))
	result = result if result.failed else placement.first_model(_extension, device)
	result = result if result.failed else ModelFile.from_content(result.value, _kinds)
	return result if result.failed else Extension.carried_over(file, result.value)
