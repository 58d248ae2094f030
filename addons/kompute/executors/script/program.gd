@tool
extends RefCounted
## A list of calls that compute some tensors from others. Once built, any thread may run it.
##
## What depends on the model alone is computed once for each set of its tensors.

const Floats := preload("../../values/floats.gd")
const Value := preload("value.gd")
## A few bytes of graph can describe any amount of work. This much takes seconds for each row.
const MOST_WORK := 1 << 26
## What it costs to make one number, in multiply-adds.
const NUMBER_WORK := 4

## About how many multiply-adds a row takes.
var work := 0
## By port.
var inputs: Dictionary[String, Value] = {}
var outputs: Dictionary[String, Value] = {}

var _fixed_work := 0
var _slots := []
# The name of the model's tensor that goes in each of some slots.
var _tensor_slots: Dictionary[int, String] = {}
# Each is a function, the slots of its inputs, and the slot of its output.
var _fixed_steps: Array[Array] = []
var _steps: Array[Array] = []
# The latest tensors, and the slots as they are once the fixed steps have run on them.
var _mutex := Mutex.new()
var _tensors: Dictionary
var _prepared := []


func is_too_large() -> bool:
	return work > MOST_WORK or _fixed_work > 4 * MOST_WORK


func input(port: String, shape: Array) -> Value:
	inputs[port] = _reserve(shape, false, NUMBER_WORK * Floats.count(shape))
	return inputs[port]


func tensor(name: String, shape: Array) -> Value:
	_tensor_slots[_slots.size()] = name
	return _reserve(shape, true, 0)


func constant(values: PackedFloat32Array, shape: Array) -> Value:
	var value := _reserve(shape, true, 0)
	_slots[-1] = values
	return value


## Adds a call, which gives a tensor of this shape and takes [param more_work] besides making it.
func step(function: Callable, given: Array[Value], shape: Array, more_work := 0) -> Value:
	var is_fixed := given.all(func(value: Value) -> bool: return value.is_fixed)
	var result := _reserve(shape, is_fixed, NUMBER_WORK * Floats.count(shape) + more_work)
	var slots := given.map(func(value: Value) -> int: return value.slot)
	(_fixed_steps if is_fixed else _steps).append([function, slots, result.slot])
	return result


## The outputs for one row of each input.
func run(tensors: Dictionary, given: Dictionary) -> Dictionary[String, PackedFloat32Array]:
	var slots := _slots_for(tensors).duplicate()
	for port in inputs:
		slots[inputs[port].slot] = given[port]
	_perform(_steps, slots)
	var found: Dictionary[String, PackedFloat32Array] = {}
	for port in outputs:
		found[port] = slots[outputs[port].slot]
	return found


func _reserve(shape: Array, is_fixed: bool, cost: int) -> Value:
	# Many steps of nearly 2⁵³ would overflow.
	var counted := mini(cost, 8 * MOST_WORK)
	work += 0 if is_fixed else counted
	_fixed_work += counted if is_fixed else 0
	_slots.append(null)
	return Value.new(shape, _slots.size() - 1, is_fixed)


func _slots_for(tensors: Dictionary) -> Array:
	_mutex.lock()
	if _prepared.is_empty() or (_tensor_slots and not is_same(tensors, _tensors)):
		_tensors = tensors
		_prepared = _slots.duplicate()
		for slot in _tensor_slots:
			_prepared[slot] = _numbers_of(tensors[_tensor_slots[slot]])
		_perform(_fixed_steps, _prepared)
	var slots := _prepared
	_mutex.unlock()
	return slots


# A compressed tensor gives its codes.
static func _numbers_of(stored: RefCounted) -> PackedFloat32Array:
	var data: PackedByteArray = stored.data
	if stored.dtype == "F32":
		return data.to_float32_array()
	var numbers := PackedFloat32Array()
	if stored.dtype == "F16":
		for place in range(0, data.size(), 2):
			numbers.append(data.decode_half(place))
	else:
		var sign_bit := 128 if stored.dtype == "I8" else 0
		for byte in data:
			numbers.append((byte ^ sign_bit) - sign_bit)
	return numbers


static func _perform(steps: Array[Array], slots: Array) -> void:
	for call in steps:
		var sources: Array = call[1]
		if sources.size() == 2:
			slots[call[2]] = call[0].call(slots[sources[0]], slots[sources[1]])
		elif sources.size() == 1:
			slots[call[2]] = call[0].call(slots[sources[0]])
		else:
			slots[call[2]] = call[0].callv(sources.map(slots.get))
