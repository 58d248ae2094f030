@tool
@abstract
extends "../executor.gd"
## What the executors that need no Python have in common: all that they run was baked.

const Library := preload("library.gd")
const Json := preload("../../files/json.gd")
const SCALING := {
	"graph": TYPE_STRING,
	"input_graph": TYPE_STRING,
	"tensors": {"*": [[1, 1 << 27]]},
	"input_problem": TYPE_STRING,
	"first": [TYPE_STRING],
	"last": [TYPE_STRING],
	"counterweights": [TYPE_STRING],
	"bound": TYPE_STRING,
	"shifts": TYPE_BOOL,
}

var _library: Library


func first_model(design: Dictionary) -> Result:
	return _library.first_model(design)


func normalized(architecture: Architecture) -> Result:
	var found := _library.find(Request.prediction(architecture))
	if found.failed:
		return found
	if "normalized" in found.value.problems:
		return Result.failure(found.value.problems.normalized)
	var wider: Variant = found.value.json("normalized")
	return Result.of(wider) if Json.fits(wider, SCALING) else Library.PlanFile.damaged("normalized")
