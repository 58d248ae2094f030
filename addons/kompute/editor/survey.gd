@tool
extends RefCounted
## Finds the project's models, and the Kompute nodes in its scenes.

const Files := preload("export_files.gd")
const Sensors := preload("../host/brain/sensors.gd")
const Use := preload("use.gd")
const NODES := "res://addons/kompute/nodes"
const BASE := NODES + "/kompute_node.gd"
const MODEL := NODES + "/model.gd"
const AGENT := NODES + "/agent.gd"
const BRAIN := NODES + "/brain.gd"
const NO_TOOL := "The editor cannot ask the sensor %s for its shape. Begin that script with @tool."

var _paths := Array(Files.below("res://", true))
var _uses_nodes: Dictionary[String, bool] = {}
# The keys are the sets of sensors that the project's agents have, and null for having no agent.
# A value says whether some scene gives such an agent to a brain.
var _is_claimed := {null: false}
# Why the sensors of some agent with no brain are unknown, if they are.
var _sensor_problem := ""


## Model files, and saved resources that may be models.
func model_files() -> PackedStringArray:
	var resources := Array(_with_extensions(["tres", "res"])).filter(_names_the_model_script)
	return _with_extensions(["kpmodel", "onnx"]) + PackedStringArray(resources)


## The KomputeModel at a path, or null if it is something else or the editor has not imported it.
func model_at(path: String) -> Resource:
	var found: Resource = load(path) if ResourceLoader.exists(path) else null
	return found if found and _extends(found.get_script(), MODEL) else null


## The Kompute nodes of all the scenes.
func nodes() -> Array[Use]:
	var found: Array[Use] = []
	for path in _with_extensions(["tscn", "scn"]):
		var scene: PackedScene = load(path) if _may_hold_nodes(path) else null
		var root := scene.instantiate() if scene else null
		if root:
			found += _uses_in(root, path)
			root.free()
	# A brain with no agents in its scene gets them as the game runs. Sensors that another brain is
	# seen to have are taken to be that one's, unless this one has nothing else to observe.
	for use in found:
		if use.sensor_sets.is_empty():
			use.sensor_problem = _sensor_problem
			use.sensor_sets = _is_claimed.keys().filter(
				func(sensors: Variant) -> bool: return not (_is_claimed[sensors] and use.node.observations)
			)
	return found


func _uses_in(root: Node, path: String) -> Array[Use]:
	var found: Array[Use] = []
	var all := [root] + root.find_children("*", "", true, false)
	var agents := all.filter(func(node: Node) -> bool: return _extends(node.get_script(), AGENT))
	for agent: Node in agents:
		_remember_sensors(agent)
	for node: Node in all:
		if not _extends(node.get_script(), BASE):
			continue
		var use := Use.new(path)
		use.place += ", node " + (str(root.get_path_to(node)) if node != root else str(node.name))
		use.node = _copy_of(node)
		if _extends(node.get_script(), BRAIN):
			_find_sensors(use, agents.filter(func(agent: Node) -> bool: return _brain_of(agent) == node))
		found.append(use)
	return found


func _remember_sensors(agent: Node) -> void:
	var problem := _problem_with_sensors(agent)
	if not problem:
		var sensors := Sensors.declarations(agent)
		_is_claimed[sensors] = _is_claimed.get(sensors) or _brain_of(agent) != null
	elif not _brain_of(agent):
		_sensor_problem = problem


static func _find_sensors(brain: Use, agents: Array) -> void:
	for agent: Node in agents:
		brain.sensor_problem = _problem_with_sensors(agent)
		if brain.sensor_problem:
			return
	brain.sensor_sets = [Sensors.usual_declarations(agents)] if agents else []


static func _problem_with_sensors(agent: Node) -> String:
	for sensor: Node in Sensors.nodes_of(agent) if Engine.is_editor_hint() else []:
		var script: Script = sensor.get_script()
		if script and not script.is_tool():
			return NO_TOOL % script.resource_path
	return ""


static func _brain_of(agent: Node) -> Node:
	var ancestor := agent.get_parent()
	while ancestor and not _extends(ancestor.get_script(), BRAIN):
		ancestor = ancestor.get_parent()
	return agent.brain if agent.brain else ancestor


static func _extends(script: Script, path: String) -> bool:
	while script and script.resource_path != path:
		script = script.get_base_script()
	return script != null


# A copy of a node with the addon's own script, since a game's does not run in the editor.
static func _copy_of(node: Node) -> Node:
	var script: Script = node.get_script()
	while script.resource_path.get_base_dir() != NODES:
		script = script.get_base_script()
	var copy: Node = script.new()
	for property in script.get_script_property_list():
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
