@tool
extends RefCounted
## Finds baked plans, and has Python bake those that are missing or unusable. Any thread may use it.

const Baked := preload("baked.gd")
const Files := preload("../files/files.gd")
const Python := preload("../service/python.gd")
const FOLDER := "res://kompute_plans"
const BUILT_IN := {"kind": "builtin"}
const CURE := (
	"Baking it needs Python: play this scene once from the editor, or run `kpcore bake`, "
	+ "and export the game again."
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
		found = bake(request, source.call() if source else {})
		if found is String:
			return found if _python.is_ready() else "%s %s" % [cause, CURE]
	_mutex.lock()
	_opened[path] = found
	_mutex.unlock()
	return found


## Bakes afresh, and stores the result unless the game is exported. A [String] says why it failed.
func bake(request: Dictionary, source := {}) -> Variant:
	var reply := _python.request("bake.plans", [0, request, source])
	if reply.has_failed():
		return reply.value
	var path := path_of(request)
	var is_exported := Files.check_writable(path) != null
	var is_stored := FileAccess.file_exists(path)
	if not (is_exported or (is_stored and FileAccess.get_file_as_bytes(path) == reply.value)):
		DirAccess.make_dir_absolute(FOLDER)
		var problem := Files.write(path, reply.value)
		if problem:
			push_warning("Kompute could not keep a baked plan. " + problem.message)
	var baked := Baked.new(reply.value)
	if baked.problem:
		return "What kpcore baked %s. Run `kpcore godot install` again." % baked.problem
	return baked
