@tool
extends RefCounted
## Finds out whether a model can run in a game that has no Python. Any thread may use it.

const Interpreter := preload("../executors/python/interpreter.gd")
const Library := preload("../executors/baked/library.gd")
const ModelFile := preload("../files/model_file.gd")
const Obstacles := preload("obstacles.gd")
const PlanFile := preload("../executors/baked/plan_file.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")
const KINDS := [ModelFile.NETWORK, ModelFile.POLICY]

var _python := Interpreter.new()
# The problems of what it has baked, by the path that the file would have.
var _mutex := Mutex.new()
var _known: Dictionary[String, Dictionary] = {}


## Gives why it cannot, or "" if it can. Without a plan file it has to bake one, and fails with
## ERR_BUSY unless it [param may_bake]. That is not kept, or every export would take it.
func obstacle(content: PackedByteArray, may_bake: bool) -> Result:
	var model := ModelFile.from_content(content, KINDS)
	if model.failed:
		return model
	return Obstacles.of_model(model.value.architecture, _problems.bind(may_bake))


func _problems(request: Request, may_bake: bool) -> Result:
	var terms := Library.terms_of(request)
	var path := Library.path_of(terms)
	_mutex.lock()
	var known: Variant = _known.get(path)
	_mutex.unlock()
	if known != null:
		return Result.of(known)
	var exists := FileAccess.file_exists(path)
	var file := PlanFile.new(FileAccess.get_file_as_bytes(path) if exists else PackedByteArray())
	if file.problem:
		if not may_bake:
			return Result.failure("", ERR_BUSY)
		var baked := _python.request("models.plans", [terms, request.architecture.content()])
		if baked.failed:
			return baked
		file = PlanFile.new(baked.value)
	if file.problem:
		return Result.failure("What kpcore baked %s." % file.problem)
	_mutex.lock()
	_known[path] = file.problems
	_mutex.unlock()
	return Result.of(file.problems)
