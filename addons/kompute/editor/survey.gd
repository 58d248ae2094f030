@tool
extends RefCounted
## Finds the project's models, and the Kompute nodes in its scenes.

const Files := preload("export_files.gd")
const Sensors := preload("../host/brain/sensors.gd")
const NODES := "res://addons/kompute/nodes"
const BASE := NODES + "/kompute_node.gd"
const MODEL := NODES + "/model.gd"
const AGENT := NODES + "/agent.gd"
const NO_TOOL := "The editor cannot ask the sensor %s for its shape. Begin that script with @tool."

var _paths := Array(Files.below("res://", true))
var _scenes := _with_extensions(["tscn", "scn"])
var _model_files: Variant
var _uses_nodes: Dictionary[String, bool] = {}
# The keys are the sets of sensors that the project's agents have, and null for having no agent.
# A value says whether some scene gives such an agent to a brain. It is filled in on first use.
var _is_claimed := {}
# Why the sensors of some agent with no brain are unknown, if they are.
var _sensor_problem := ""


func scenes() -> PackedStringArray:
	return _scenes


## Model files, and saved resources that may be models.
func model_files() -> PackedStringArray:
	if _model_files == null:
		var resources := Array(_with_extensions(["tres", "res"])).filter(_names_the_model_script)
		_model_files = _with_extensions(["kpmodel", "onnx"]) + PackedStringArray(resources)
	return _model_files


## The KomputeModel at a path, or null if it is something else or the editor has not imported it.
func model_at(path: String) -> Resource:
	var found: Resource = load(path) if ResourceLoader.exists(path) else null
	return found if found and _extends(found.get_script(), MODEL) else null


## Puts a question to each Kompute node, and returns the answers that are not empty, with its place.
## If it [param needs_sensors], a brain whose sensors the editor cannot run says that instead.
func ask_nodes(
	paths: PackedStringArray, question: Callable, needs_sensors := true
) -> PackedStringArray:
	var answers := PackedStringArray()
	for path in paths:
		var root := _instance_of(path)
		for node in _nodes_in(root):
			var copy := _copy_of(node)
			var answer := _ask(copy, node, root, question, needs_sensors) if copy else ""
			if answer:
				var place: Variant = (
					root.get_path_to(node) if node != root else node.name as Variant
				)
				answers.append("%s, node %s: %s" % [path, place, answer])
			if copy:
				copy.free()
		if root:
			root.free()
	return answers


# A brain is asked for each set of sensors that its agents may have. One that works is enough.
func _ask(copy: Node, node: Node, root: Node, question: Callable, needs_sensors: bool) -> String:
	if copy._family() != "brain":
		return question.call(copy)
	var own := _nodes_in(root).filter(func(other: Node) -> bool: return _brain_of(other) == node)
	for agent: Node in own:
		if _problem_with_sensors(agent):
			return _problem_with_sensors(agent) if needs_sensors else question.call(copy)
	var answers := []
	for sensors: Variant in [Sensors.usual_declarations(own)] if own else _possible_sensors(copy):
		copy._sensors = sensors
		answers.append(question.call(copy))
	if needs_sensors and _sensor_problem and not own:
		return _sensor_problem
	return "" if "" in answers else answers[0]


# For a brain that gets its agents as the game runs. Sensors that another brain is seen to have are
# taken to be that one's, unless this one has nothing else to observe.
func _possible_sensors(brain: Node) -> Array:
	if _is_claimed.is_empty():
		_is_claimed[null] = false
		for path in scenes():
			var root := _instance_of(path)
			for node in _nodes_in(root):
				if not _extends(node.get_script(), AGENT):
					continue
				var problem := _problem_with_sensors(node)
				if not problem:
					var sensors := Sensors.declarations(node)
					_is_claimed[sensors] = _is_claimed.get(sensors) or _brain_of(node) != null
				elif not _brain_of(node):
					_sensor_problem = problem
			if root:
				root.free()
	return _is_claimed.keys().filter(
		func(sensors: Variant) -> bool: return not (_is_claimed[sensors] and brain.observations)
	)


static func _problem_with_sensors(agent: Node) -> String:
	for sensor: Node in Sensors.nodes_of(agent) if Engine.is_editor_hint() else []:
		var script: Script = sensor.get_script()
		if script and not script.is_tool():
			return NO_TOOL % script.resource_path
	return ""


func _instance_of(path: String) -> Node:
	var scene: PackedScene = load(path) if _may_hold_nodes(path) else null
	return scene.instantiate() if scene else null


static func _nodes_in(root: Node) -> Array:
	return [root] + root.find_children("*", "", true, false) if root else []


# Null for a node that is no agent.
static func _brain_of(node: Node) -> Node:
	if not _extends(node.get_script(), AGENT):
		return null
	var ancestor := node.get_parent()
	while ancestor and not _extends(ancestor.get_script(), NODES + "/brain.gd"):
		ancestor = ancestor.get_parent()
	return node.brain if node.brain else ancestor


static func _extends(script: Script, path: String) -> bool:
	while script and script.resource_path != path:
		script = script.get_base_script()
	return script != null


# A copy of a node with the addon's own script, since a game's does not run in the editor.
func _copy_of(node: Node) -> Node:
	var script: Script = node.get_script()
	while script and script.resource_path.get_base_dir() != NODES:
		script = script.get_base_script()
	var copy: Node = script.new() if script else null
	if copy and not is_instance_of(copy, load(BASE)):
		copy.free()
		return null
	for property in script.get_script_property_list() if copy else []:
		var value: Variant = node.get(property.name)
		if property.usage & PROPERTY_USAGE_STORAGE and value != null:
			copy.set(property.name, value)
	return copy


# Loading every scene would take as long as playing them all.
func _may_hold_nodes(path: String) -> bool:
	if path not in _uses_nodes:
		_uses_nodes[path] = false
		if path.get_extension() == "gd":
			_uses_nodes[path] = _extends(load(path), BASE) or _extends(load(path), AGENT)
		elif path.get_extension() in ["tscn", "scn"]:
			_uses_nodes[path] = Array(ResourceLoader.get_dependencies(path)).any(_is_used)
	return _uses_nodes[path]


func _is_used(dependency: String) -> bool:
	var path := _path_of(dependency)
	return ResourceLoader.exists(path) and _may_hold_nodes(path)


static func _names_the_model_script(path: String) -> bool:
	return MODEL in Array(ResourceLoader.get_dependencies(path)).map(_path_of)


# A dependency is a path, or a unique id followed by "::::" and a path.
static func _path_of(dependency: String) -> String:
	var id := ResourceUID.text_to_id(dependency.get_slice("::", 0))
	var is_known := id != ResourceUID.INVALID_ID and ResourceUID.has_id(id)
	return ResourceUID.get_id_path(id) if is_known else dependency.split("::")[-1]


func _with_extensions(extensions: Array) -> PackedStringArray:
	return _paths.filter(func(path: String) -> bool: return path.get_extension() in extensions)
