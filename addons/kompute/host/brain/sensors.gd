@tool
extends RefCounted
## Finds an agent's sensors. A sensor is any node with the methods of docs/godot-sensors.md.

## This many agents are asked which sensors they have. The others must have the same.
const ASKED := 15


## An agent's sensors, by the names of their observations. Two of one name are told apart by number.
static func of(agent: Node) -> Dictionary[String, Node]:
	var found: Dictionary[String, Node] = {}
	for node: Node in nodes_of(agent):
		if found.find_key(node) == null:
			var name := _name_of(node)
			found[name if name not in found else "%s_%d" % [name, found.size() + 1]] = node
	return found


## The same as a list, which may repeat one. It calls none of their methods.
static func nodes_of(agent: Node) -> Array:
	var nodes := []
	var listed: Variant = agent.get(&"sensors")
	nodes.append_array(listed if listed else [])
	nodes.append_array(agent.get_children())
	return nodes.filter(is_sensor)


static func is_sensor(node: Variant) -> bool:
	return (
		is_instance_valid(node)
		and node.has_method(&"sense")
		and node.has_method(&"get_observation_shape")
	)


## An agent's sensors as a brain's observations are declared.
static func declarations(agent: Node) -> PackedStringArray:
	var found := PackedStringArray()
	var sensors := of(agent)
	for name in sensors:
		found.append(name + str(Array(sensors[name].get_observation_shape())))
	return found


## The declarations that most of these agents have, or null if there are no agents.
static func usual_declarations(agents: Array) -> Variant:
	var votes := {}
	for agent: Node in agents.slice(0, ASKED):
		var own := declarations(agent)
		votes[own] = votes.get(own, 0) + 1
	return votes.find_key(votes.values().max())


static func _name_of(sensor: Node) -> String:
	var has_name := sensor.has_method(&"get_observation_name")
	var name: String = sensor.get_observation_name() if has_name else ""
	return name if name else sensor.name.to_snake_case()
