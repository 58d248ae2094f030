@tool
extends RefCounted
## Finds plan files, and has Python bake those that are missing or unusable. Any thread may use it.

const Architecture := preload("../../files/architecture.gd")
const Disk := preload("../../files/disk.gd")
const Files := preload("../../files/files.gd")
const Interpreter := preload("../python/interpreter.gd")
const Json := preload("../../files/json.gd")
const PlanFile := preload("plan_file.gd")
const Request := preload("../request.gd")
const Result := preload("../../values/result.gd")
const Safetensors := preload("../../files/safetensors.gd")
const FOLDER := "res://kompute_plans"


## One file. Whoever opens or bakes it holds its mutex, so that this happens once.
class CachedFile:
	var mutex := Mutex.new()
	var file: PlanFile


var _interpreter: Interpreter
var _mutex := Mutex.new()
var _cache: Dictionary[String, CachedFile] = {}
var _pools: Dictionary[String, PlanFile] = {}


func _init(interpreter: Interpreter) -> void:
	_interpreter = interpreter


## Where the plans for these terms are kept. kpcore/bake/project.py gives the same names.
static func path_of(terms: Dictionary) -> String:
	var keys := terms.keys().filter(func(key: String) -> bool: return key != "kind").map(str)
	keys.sort()
	var lines := keys.map(func(key: String) -> String: return "%s=%s" % [key, terms[key]])
	var digest := "-" + "\n".join(lines).sha256_text().left(16) if lines else ""
	return FOLDER.path_join(terms.kind + digest + ".kpplan")


## What the file that holds a request's plan is baked for.
static func terms_of(request: Request) -> Dictionary:
	var model := {"model": request.architecture.digest()} if request.architecture else {}
	return model.merged(request.file)


## The same, for the file that holds an untrained model.
static func terms_of_design(design: Dictionary) -> Dictionary:
	var terms := {"kind": "start"}
	for key: String in design:
		terms[key] = JSON.stringify(Json.with_integers(design[key]), "", true, true)
	return terms


## Writes a file in or below [constant FOLDER], and warns if it cannot.
static func store(path: String, content: PackedByteArray) -> void:
	# Once a game has loaded a resource pack, Godot makes no folders under res://.
	var on_disk := ProjectSettings.globalize_path(path)
	DirAccess.make_dir_recursive_absolute(on_disk.get_base_dir())
	var written := Disk.overwrite(on_disk, content)
	if written.failed:
		push_warning("Kompute could not keep what an export without Python needs. " + written.error)


## Gives the PlanFile that holds a request's plan.
func find(request: Request) -> Result:
	var terms := terms_of(request)
	var architecture := request.architecture
	if not architecture:
		return _find(terms, request.purpose, _no_model)
	var found := _find(terms, request.purpose, _content_of.bind(architecture))
	if found.failed or _has_same_tensors(architecture, found.value):
		return found
	return Files.damaged("The model", "its tensors are not those that its plans were baked for")


## Gives the bytes of an untrained model.
func first_model(design: Dictionary) -> Result:
	var purpose := "this %s's layers and seed" % ("network" if "layers" in design else "policy")
	var build := _interpreter.request.bind("models.first", [Json.stringify(design)])
	var found := _find(terms_of_design(design), purpose, build)
	return found if found.failed else Result.of(found.value.blob("model"))


## Bakes a stored file again with today's kpcore.
func refresh(path: String) -> Result:
	var content := Files.read(path)
	if content.failed:
		return content
	return _keep(path, _interpreter.request("models.plans_again", [content.value, path]))


# `model` gives the bytes to bake from.
func _find(terms: Dictionary, purpose: String, model: Callable) -> Result:
	var path := path_of(terms)
	_mutex.lock()
	var cached: CachedFile = _cache.get_or_add(path, CachedFile.new())
	_mutex.unlock()
	cached.mutex.lock()
	var found := Result.of(cached.file) if cached.file else _open(path, terms, purpose, model)
	cached.file = found.value
	cached.mutex.unlock()
	return found


func _open(path: String, terms: Dictionary, purpose: String, model: Callable) -> Result:
	var cause := "No plan is baked for %s." % purpose
	if FileAccess.file_exists(path):
		var stored := _read(path)
		if not stored.problem:
			return Result.of(stored)
		cause = "%s, the plan for %s, %s." % [path, purpose, stored.problem]
	if _interpreter.start().failed:
		return Result.failure("%s %s" % [cause, Request.HOW_TO_BAKE], ERR_FILE_NOT_FOUND)
	var content: Result = model.call()
	if content.failed:
		return content
	return _keep(path, _interpreter.request("models.plans", [terms, content.value]))


func _read(path: String) -> PlanFile:
	var file := PlanFile.new(FileAccess.get_file_as_bytes(path))
	if "pool" in file.manifest:
		var pool := FOLDER.path_join(str(file.manifest.pool))
		_mutex.lock()
		if pool not in _pools:
			_pools[pool] = PlanFile.new(FileAccess.get_file_as_bytes(pool))
		file.pool = _pools[pool]
		_mutex.unlock()
		file.problem = "needs %s, which %s" % [pool, file.pool.problem] if file.pool.problem else ""
	return file


# Stores what was baked, unless the game is exported.
func _keep(path: String, baked: Result) -> Result:
	if baked.failed:
		return baked
	var file := PlanFile.new(baked.value)
	if file.problem:
		return Result.failure(
			"What kpcore baked %s. Run `kpcore godot install` again." % file.problem
		)
	var is_same: bool = FileAccess.file_exists(path) and Files.read(path).value == baked.value
	if not (is_same or Files.is_read_only(path)):
		store(path, baked.value)
	return Result.of(file)


static func _no_model() -> Result:
	return Result.of(PackedByteArray())


static func _content_of(architecture: Architecture) -> Result:
	return Result.of(architecture.content())


# The digest joins names and shapes with no separator, so two different models could share one.
static func _has_same_tensors(architecture: Architecture, file: PlanFile) -> bool:
	var baked_for := Safetensors.decode(file.blob("model"), false)
	if baked_for.failed:
		return false
	var own := architecture.tensors
	for name: String in baked_for.value.tensors:
		var shape: Array = baked_for.value.tensors[name].shape
		# A large tensor is left out, by giving it one more axis, of no length.
		if name not in own or shape not in [own[name].shape, [0] + own[name].shape]:
			return false
	return true
