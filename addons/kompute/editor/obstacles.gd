@tool
extends RefCounted
## Reads from a model's plan files why it could not run in a game that has no Python.
##
## Each method gives that reason, or an empty string. [code]problems_of[/code] takes a Request, and
## gives the reasons why plans of its file could not be baked, by the plans' names.

const Architecture := preload("../files/architecture.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const TextRecipe := preload("../host/text/recipe.gd")


## For a model that any node may be given.
static func of_model(architecture: Architecture, problems_of: Callable) -> Result:
	if TextRecipe.is_language_model(architecture):
		var found := of_request(Request.text(architecture, ""), problems_of)
		if found.failed or not found.value:
			return found
	return of_request(Request.prediction(architecture, ""), problems_of)


## If the request names no plan, any plan of its file will do.
static func of_request(request: Request, problems_of: Callable) -> Result:
	var found: Result = problems_of.call(request)
	if found.failed:
		return found
	var names := [request.name] if request.name else _alternatives(request)
	return Result.of(found.value[names[0]] if found.value.has_all(names) else "")


# The first is the one whose failure explains the most.
static func _alternatives(request: Request) -> Array:
	if request.file.kind == "text":
		return [TextRecipe.task_of(request.architecture)] + TextRecipe.TASKS
	# An imported model that cannot predict row by row may yet run.
	return ["run", "predict"] if request.architecture.is_imported else ["predict"]
