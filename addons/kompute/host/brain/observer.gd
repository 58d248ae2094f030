@tool
extends RefCounted
## Asks agents what they see, what they may do and what a player did, and reports bad answers.

## An agent gave something that cannot be used. It comes once for each agent and kind.
signal faulted(message: String)

const Field := preload("field.gd")
const Floats := preload("../../values/floats.gd")
const Part := preload("part.gd")
const Result := preload("../../values/result.gd")
const Sensors := preload("sensors.gd")
const Snapshots := preload("snapshots.gd")
const Spaces := preload("spaces.gd")
const LEFT_OUT := ". Such steps are kept out of training."

## It is null until the brain can decide.
var spaces: Spaces
## Whether any agent has had a mask or sensors. Until then, none is asked for them.
var has_masks := false
var has_sensors := false
## Whether [method ask] leaves pictures on the GPU, as the snapshots of a part's question.
var takes_snapshots := false

var _snapshots := Snapshots.new()


## An agent's row of observations, or nothing if it cannot be used.
func observation(agent: Node) -> PackedFloat32Array:
	return _row_from(agent, agent._observe() if spaces.observed.width else null)


## Asks a run of [param agents] what they see and may do. The row of one that is left out of the
## part has zeros. An agent that leaves meanwhile must become null among them.
func ask(agents: Array[Node], first: int, count: int) -> Part:
	var part := Part.new()
	var rows := _sensed_rows if has_sensors or spaces.sensors else _plain_rows
	part.question.count = count
	part.question.observations = rows.call(agents, first, count, part)
	if has_masks and spaces.actions.choices:
		_add_masks(agents, first, count, part)
	return part


## The row of actions that a player's agent has given, or nothing if it cannot be used.
func action(agent: Node, shown: Variant) -> PackedFloat32Array:
	return _value(agent, "action", spaces.actions.row(shown))


## Each fault is an agent's id and a sentence.
func report(faults: Array[Array]) -> void:
	for fault in faults:
		_report(instance_from_id(fault[0]), fault[1])


# A crowd spends most of a decision in this loop, so the usual answer takes the fewest steps.
func _plain_rows(agents: Array[Node], first: int, count: int, part: Part) -> PackedFloat32Array:
	var width := spaces.observations.width
	var flat := PackedFloat32Array()
	for slot in range(first, first + count):
		var agent := agents[slot]
		var seen: Variant = agent._observe() if agent else null
		if seen is PackedFloat32Array and len(seen) == width:
			flat.append_array(seen)
			continue
		var row := _row_from(agents[slot], seen) if agents[slot] else PackedFloat32Array()
		if row.is_empty():
			part.left_out[slot - first] = false
		flat.append_array(row if row else Floats.filled(width))
	return flat


func _sensed_rows(agents: Array[Node], first: int, count: int, part: Part) -> PackedFloat32Array:
	# Agents go first, since they may move things. Then their cameras can all share one render.
	var own: Array[Result] = []
	for slot in range(first, first + count):
		var is_asked := agents[slot] != null and spaces.observed.width > 0
		own.append(_own(agents[slot]._observe() if is_asked else null))
	for index in count:
		if agents[first + index] and not own[index].failed:
			_prepare_sensors(agents[first + index])
	var flat := PackedFloat32Array()
	for index in count:
		var agent := agents[first + index]
		var taker := part if takes_snapshots else null
		var row := _completed(agent, own[index], taker, index) if agent else PackedFloat32Array()
		if row.is_empty():
			part.left_out[index] = false
		flat.append_array(row if row else Floats.filled(spaces.observations.width))
	return flat


# An agent whose mask cannot be used gets no action, since any might be against the rules.
func _add_masks(agents: Array[Node], first: int, count: int, part: Part) -> void:
	var free := Floats.filled(spaces.actions.choices)
	for row in count:
		var agent := agents[first + row]
		var marks := free
		if agent:
			marks = _value(agent, "mask", spaces.actions.forbidden(agent._mask()))
		if marks.is_empty():
			part.left_out[row] = true
		part.question.forbidden.append_array(marks if marks else free)


# From what an agent's _observe() gave.
func _row_from(agent: Node, seen: Variant) -> PackedFloat32Array:
	_prepare_sensors(agent)
	return _completed(agent, _own(seen), null, 0)


static func _prepare_sensors(agent: Node) -> void:
	for sensor: Variant in agent._found_sensors.values():
		if is_instance_valid(sensor) and sensor.has_method(&"prepare_to_sense"):
			sensor.prepare_to_sense()


func _own(seen: Variant) -> Result:
	return spaces.observed.row(seen) if spaces.observed.width else Result.of([])


# `taker` is null, or the part that takes snapshots for its row `index`.
func _completed(agent: Node, own: Result, taker: Part, index: int) -> PackedFloat32Array:
	if own.failed or not (spaces.sensors or agent._found_sensors):
		return _value(agent, "observation", own)
	var row := _with_sensors(agent, own.value, taker, index)
	if row.failed:
		# They may have been swapped or renamed since they were last looked for.
		agent._found_sensors = Sensors.of(agent)
		row = _with_sensors(agent, own.value, taker, index)
	return _value(agent, "observation", row)


func _with_sensors(agent: Node, own: PackedFloat32Array, taker: Part, index: int) -> Result:
	var sensors: Dictionary = agent._found_sensors
	var row := PackedFloat32Array()
	var snapshots := []
	var count := 0
	for field in spaces.observations.fields:
		var observed: Field = spaces.observed.by_name.get(field.name)
		if observed:
			row.append_array(own.slice(observed.start, observed.start + observed.size))
			continue
		var sensed := _sensed(sensors.get(field.name), field, index if taker else -1)
		if sensed.failed:
			return Result.failure('from the sensor "%s" %s' % [field.name, sensed.error])
		if sensed.value is Snapshots.Snapshot:
			snapshots.append(sensed.value)
			row.append_array(Floats.filled(field.size))
		else:
			row.append_array(sensed.value)
		count += 1
	if count < sensors.size():
		var names := [sensors.keys(), spaces.sensor_names()]
		return Result.failure("has the sensors %s, and the brain's other agents have %s" % names)
	if taker:
		taker.question.snapshots.append_array(snapshots)
	return Result.of(row)


# Gives the values, or perhaps a Snapshot if there is a row for one.
func _sensed(sensor: Variant, field: Field, row: int) -> Result:
	if not is_instance_valid(sensor):
		return Result.failure("is missing")
	var problem: String = sensor.get_problem() if sensor.has_method(&"get_problem") else ""
	if problem:
		return Result.failure("cannot be had: " + problem.trim_suffix("."))
	var shape: PackedInt32Array = sensor.get_observation_shape() if field.shape else field.shape
	var may_stay := row >= 0 and shape == field.shape
	var snapshot := _snapshots.take(sensor, field, row) if may_stay else null
	if snapshot:
		return Result.of(snapshot)
	var values: PackedFloat32Array = sensor.sense()
	if values.size() == field.size and (shape == field.shape or shape.size() == 1):
		return Result.of(values)
	var found := "the shape %s" % [shape] if shape != field.shape else "%d values" % values.size()
	return Result.failure('has %s, and "%s" is expected' % [found, field.spelt()])


func _value(agent: Variant, noun: String, row: Result) -> PackedFloat32Array:
	if row.failed:
		_report(agent if is_instance_valid(agent) else null, "its %s %s" % [noun, row.error])
	return PackedFloat32Array() if row.failed else row.value


func _report(agent: Node, sentence: String) -> void:
	var kind := sentence.get_slice(" ", 1)
	if agent and kind not in agent._reported:
		agent._reported.append(kind)
		var where := str(agent.get_path() if agent.is_inside_tree() else agent.name as Variant)
		faulted.emit("Agent %s: %s%s" % [where, sentence, LEFT_OUT])
