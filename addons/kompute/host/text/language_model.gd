@tool
extends "../open_model.gd"
## A node's model and tokenizer, as the workers see them.

const Checks := preload("../checks.gd")
const Pace := preload("../../executors/pace.gd")
const Recipe := preload("recipe.gd")
const Source := preload("../../tokenizer/source.gd")
const Task := preload("task.gd")
## A model's table is often rounded up beyond its tokenizer's tokens, but by less than this.
const MOST_SPARE_TOKENS := 1024

var _tokenizer: Source


## [param settings] has the node's properties.
func _init(where: Placement, settings: Variant) -> void:
	super(where, Recipe, settings, settings.model)
	_tokenizer = settings.tokenizer._held() if settings.tokenizer else null


## Runs the model once, for the task that it is made for. [param settings] has a device and a pace.
func prepare(settings: Dictionary) -> Result:
	var found := open(settings.device)
	if found.failed:
		return found
	var name := Recipe.task_of(found.value.architecture)
	found = task(name, settings.device, settings.pace)
	if not found.failed:
		found = found.value.embed([[0, 0]]) if name == "embed" else found.value.warm_up()
	return found if found.failed else Result.of(true)


## Gives the Task of this name.
func task(name: String, device: String, pace: Pace) -> Result:
	var problem := Checks.amount("gpu_budget_ms", pace.budget_ms)
	var file := Result.failure(problem) if problem else open(device)
	if file.failed:
		return file
	var tokenizer := _tokenizer.pipeline() if _tokenizer else Result.failure(Recipe.NO_TOKENIZER)
	if tokenizer.failed:
		return tokenizer
	var request := Request.text(file.value.architecture, name)
	request.device = device
	var found := placement.predictor(request, 1, true)
	if found.failed:
		return found
	var ready := Task.new(placement.executors, found.value, file.value, tokenizer.value, pace)
	var spare: int = ready.vocabulary - tokenizer.value.size
	if spare < 0 or spare >= MOST_SPARE_TOKENS:
		var message := "The tokenizer has %d tokens, but the model has %d. %s"
		var cure := "Use the tokenizer.json that came with the model."
		return Result.failure(message % [tokenizer.value.size, ready.vocabulary, cure])
	return Result.of(ready)
