@tool
extends RefCounted
## Finds the project's models, and the Kompute nodes in its scenes.

const NODES := "res://addons/kompute/nodes"
const BASE := NODES + "/kompute_node.gd"

var _paths := _below("res://")
var _uses_nodes: Dictionary[String, bool] = {}


func scenes() -> PackedStringArray:
	return _with_extensions(["tscn", "scn"])


func model_files() -> PackedStringArray:
	return _with_extensions(["kpmodel", "onnx"])


## The bytes of a model file as a .kpmodel, or nothing if the editor has not imported it.
func content_of(path: String) -> PackedByteArray:
	if path.get_extension() == "kpmodel":
		return FileAccess.get_file_as_bytes(path)
	var model: Resource = load(path) if ResourceLoader.exists(path) else null
	return model.get("content") if model and "content" in model else PackedByteArray()


## Puts a question to each Kompute node, and returns the answers that are not empty, with its place.
func ask_nodes(paths: PackedStringArray, question: Callable) -> PackedStringArray:
	var answers := PackedStringArray()
	for path in paths:
		var scene: PackedScene = load(path) if _may_hold_nodes(path) else null
		var root := scene.instantiate() if scene else null
		if not root:
			continue
		for node: Node in [root] + root.find_children("*", "", true, false):
			var twin := _twin(node)
			var answer: String = question.call(twin) if twin else ""
			if answer:
				answers.append(
					(
						"%s, node %s: %s"
						% [path, root.get_path_to(node) if node != root else node.name, answer]
					)
				)
			if twin:
				twin.free()
		root.free()
	return answers


# A game's script that extends a node does not run in the editor, so the node's own script is asked.
func _twin(node: Node) -> Node:
	var script: Script = node.get_script()
	while script and script.resource_path.get_base_dir() != NODES:
		script = script.get_base_script()
	var twin: Node = script.new() if script else null
	if twin and not is_instance_of(twin, load(BASE)):
		twin.free()
		return null
	for property in script.get_script_property_list() if twin else []:
		var value: Variant = node.get(property.name)
		if property.usage & PROPERTY_USAGE_STORAGE and value != null:
			twin.set(property.name, value)
	return twin


# Loading every scene would take as long as playing them all.
func _may_hold_nodes(path: String) -> bool:
	if path not in _uses_nodes:
		_uses_nodes[path] = false
		if path.get_extension() == "gd":
			var script: Script = load(path)
			while script and script.resource_path != BASE:
				script = script.get_base_script()
			_uses_nodes[path] = script != null
		elif path.get_extension() in ["tscn", "scn"]:
			_uses_nodes[path] = Array(ResourceLoader.get_dependencies(path)).any(_is_used)
	return _uses_nodes[path]


# A dependency is a path, or a unique id followed by "::::" and a path.
func _is_used(dependency: String) -> bool:
	var id := ResourceUID.text_to_id(dependency.get_slice("::", 0))
	var is_known := id != ResourceUID.INVALID_ID and ResourceUID.has_id(id)
	var path := ResourceUID.get_id_path(id) if is_known else dependency.split("::")[-1]
	return ResourceLoader.exists(path) and _may_hold_nodes(path)


func _with_extensions(extensions: Array) -> PackedStringArray:
	return _paths.filter(func(path: String) -> bool: return path.get_extension() in extensions)


static func _below(folder: String) -> Array:
	var found := []
	if FileAccess.file_exists(folder.path_join(".gdignore")):
		return found
	for file in DirAccess.get_files_at(folder):
		found.append(folder.path_join(file))
	for inner in DirAccess.get_directories_at(folder):
		if not inner.begins_with("."):
			found.append_array(_below(folder.path_join(inner)))
	return found
