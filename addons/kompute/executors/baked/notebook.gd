@tool
extends RefCounted
## Writes a note of each plan that this play of the game uses. Any thread may use it.

const Library := preload("library.gd")
const Note := preload("note.gd")
const Request := preload("../request.gd")

var _mutex := Mutex.new()
var _seen: Dictionary[String, bool] = {}


func add_design(design: Dictionary) -> void:
	var path := Note.path_of(Library.terms_of_design(design))
	if _is_new(path) and not _stored(path):
		Library.store(path, Note.pack_design(design))


func add_request(request: Request) -> void:
	var terms := Library.terms_of(request)
	# The built-in plans are always baked, but only up to some sizes.
	for name: String in {} if request.architecture else request.sizes:
		terms[name] = nearest_po2(request.sizes[name])
	# A model's other plans can be baked even if this one cannot, so the export must hear of it.
	if request.name == "play":
		terms.plan = request.name
	var path := Note.path_of(terms)
	if _is_new(path):
		var stored := _stored(path)
		if not stored or stored.request.device != request.device:
			Library.store(path, Note.pack_request(request))


func _is_new(path: String) -> bool:
	_mutex.lock()
	var is_new := path not in _seen
	_seen[path] = true
	_mutex.unlock()
	return is_new


static func _stored(path: String) -> Note:
	return Note.read(path, false).value if FileAccess.file_exists(path) else null
