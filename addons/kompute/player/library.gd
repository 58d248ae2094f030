@tool
extends RefCounted
## Finds baked plans, and has Python bake those that are missing or unusable. Any thread may use it.

const Baked := preload("baked.gd")
const Files := preload("../files/files.gd")
const Python := preload("../service/python.gd")
const Reply := preload("../service/reply.gd")
const FOLDER := "res://kompute_plans"
const BUILT_IN := {"kind": "builtin"}
const CURE := (
	"Baking it needs Python: put the node in a scene, or play once from the editor with device "
	+ '"renderer", or run `kpcore bake`. Then export the game again.'
)

var _python: Python
var _mutex := Mutex.new()
var _opened: Dictionary[String, Baked] = {}


func _init(python: Python) -> void:
	_python = python


## Where the plans for a request are kept. kpcore/bake/project.py gives the same names.
static func path_of(request: Dictionary) -> String:
	var keys := request.keys().filter(func(key: String) -> bool: return key != "kind").map(str)
	keys.sort()
	var lines := keys.map(func(key: String) -> String: return "%s=%s" % [key, request[key]])
	var digest := "-" + "\n".join(lines).sha256_text().left(16) if lines else ""
	return FOLDER.path_join(request.kind + digest + ".kpplan")


## The plans for a request, whose values are all text, or a [String] that says why there are none.
## [param what] names them for people, and [param source] gives the model, if baking needs one.
func find(request: Dictionary, what: String, source := Callable()) -> Variant:
	var path := path_of(request)
	_mutex.lock()
	var found: Variant = _opened.get(path)
	_mutex.unlock()
	if found:
		return found
	var cause := "No plan is baked for %s." % what
	if FileAccess.file_exists(path):
		found = Baked.new(FileAccess.get_file_as_bytes(path))
		cause = "%s, the plan for %s, %s." % [path, what, found.problem]
	if not found or found.problem:
		var arguments := [0, request, source.call() if source else {}]
		found = _keep(path, _python.request("bake.plans", arguments))
		if found is String:
			return found if _python.is_ready() else "%s %s" % [cause, CURE]
	_mutex.lock()
	_opened[path] = found
	_mutex.unlock()
	return found


## Bakes a stored file again with today's kpcore. It returns why that failed, if it did.
func refresh(path: String) -> String:
	var found: Variant = _keep(path, _python.request("bake.again", [0, Files.read(path), path]))
	return found if found is String else ""


# Stores what was baked, unless the game is exported. A String says why there is nothing.
func _keep(path: String, reply: Reply) -> Variant:
	if reply.has_failed():
		return reply.value
	var baked := Baked.new(reply.value)
	if baked.problem:
		return "What kpcore baked %s. Run `kpcore godot install` again." % baked.problem
	var is_same: bool = (
		FileAccess.file_exists(path) and FileAccess.get_file_as_bytes(path) == reply.value
	)
	if not (is_same or Files.check_writable(path)):
		DirAccess.make_dir_absolute(FOLDER)
		var problem := Files.write(path, reply.value)
		if problem:
			push_warning("Kompute could not keep a baked plan. " + problem.message)
	return baked
