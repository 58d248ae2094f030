@tool
extends RefCounted
## What a SPIR-V module expects to be given. Godot would log a mismatch and go on as if it had run.

enum Op {
	BOOL = 20,
	INT = 21,
	FLOAT = 22,
	VECTOR = 23,
	MATRIX = 24,
	ARRAY = 28,
	RUNTIME_ARRAY = 29,
	STRUCT = 30,
	POINTER = 32,
	CONSTANT = 43,
	SPEC_TRUE = 48,
	SPEC_FALSE = 49,
	SPEC_CONSTANT = 50,
	FUNCTION_END = 56,
	VARIABLE = 59,
	ACCESS_CHAIN = 65,
	DECORATE = 71,
	MEMBER_DECORATE = 72,
}
enum Mark {
	SPEC_ID = 1,
	BUFFER_BLOCK = 3,
	STRIDE = 6,
	MATRIX_STRIDE = 7,
	BINDING = 33,
	SET = 34,
	OFFSET = 35
}
enum Storage { PUSH_CONSTANT = 9, STORAGE_BUFFER = 12 }


class Slot:
	var binding: int
	## The types of the numbers in it.
	var types: Array
	## The size of an element if it is one array, and otherwise -1.
	var stride: int


const MAGIC := 0x07230203
const HEADER_WORDS := 5
const MOST_PUSH_BYTES := 128
const MOST_DEPTH := 16

## Why it cannot be run. It is empty if it can.
var problem := ""
## How many storage buffers it needs, from binding 0.
var buffer_count := 0
var push_bytes := 0
## The type of each number among them, such as "float32", by its offset. Matrices are left out.
var push_types: Dictionary[int, String] = {}
## The type of each specialisation constant, by id.
var constants: Dictionary[int, String] = {}
## The buffers that its code uses.
var slots: Array[Slot] = []

# Each type's or constant's opcode and operands, by id.
var _declared: Dictionary[int, PackedInt32Array] = {}
# By [id, member or -1, decoration].
var _marks: Dictionary[Vector3i, int] = {}
# The buffers that no code has used so far, by id.
var _unused: Dictionary[int, Slot] = {}


func _init(spirv: PackedByteArray) -> void:
	if spirv.size() < 4 or spirv.decode_u32(0) != MAGIC:
		problem = "The shader is not SPIR-V. Pass the bytes of a .spv file."
		return
	var words := spirv.slice(0, spirv.size() & ~3).to_int32_array()
	var at := HEADER_WORDS
	var op := 0
	while at < words.size() and words[at] >> 16 > 0:
		op = words[at] & 0xFFFF
		var end := at + (words[at] >> 16)
		if op <= Op.MEMBER_DECORATE:
			_note(op, words.slice(at + 1, end))
		at = end
	if 4 * at != spirv.size() or op != Op.FUNCTION_END:
		problem = "The SPIR-V is damaged or cut short. Compile it again."


func _note(op: int, operands: PackedInt32Array) -> void:
	# With zeros after it, a short instruction needs no checks.
	var padded := operands + PackedInt32Array([0, 0, 0, 0])
	if op == Op.DECORATE:
		_marks[Vector3i(padded[0], -1, padded[1])] = padded[2]
	elif op == Op.MEMBER_DECORATE:
		_marks[Vector3i(padded[0], padded[1], padded[2])] = padded[3]
	elif op >= Op.BOOL and op <= Op.POINTER:
		_declared[padded[0]] = PackedInt32Array([op]) + operands.slice(1)
	elif op == Op.CONSTANT:
		_declared[padded[1]] = PackedInt32Array([op, padded[2]])
	elif op >= Op.SPEC_TRUE and op <= Op.SPEC_CONSTANT and _mark(padded[1], Mark.SPEC_ID) >= 0:
		constants[_mark(padded[1], Mark.SPEC_ID)] = _name(padded[0])
	elif op == Op.ACCESS_CHAIN and padded[2] in _unused:
		slots.append(_unused[padded[2]])
		_unused.erase(padded[2])
	elif op == Op.VARIABLE:
		_note_variable(padded[1], _part(padded[0], 2), padded[2])


func _note_variable(id: int, type: int, storage: int) -> void:
	var binding := _mark(id, Mark.BINDING)
	if storage == Storage.PUSH_CONSTANT:
		push_bytes = _size(type)
		_note_push_types(type, 0, {})
	elif binding >= 0:
		buffer_count = maxi(buffer_count, binding + 1)
		var is_buffer := storage == Storage.STORAGE_BUFFER or _mark(type, Mark.BUFFER_BLOCK) >= 0
		if not is_buffer or _mark(id, Mark.SET) > 0:
			problem = "Binding %d is not a storage buffer of set 0. Use only those." % binding
		var slot := Slot.new()
		slot.binding = binding
		slot.types = _types_in(type)
		slot.stride = -1 if _part(type, 2) else _mark(_part(type, 1), Mark.STRIDE)
		_unused[id] = slot


func _note_push_types(type: int, offset: int, seen: Dictionary) -> void:
	if offset < 0 or offset >= MOST_PUSH_BYTES or Vector2i(type, offset) in seen:
		return
	seen[Vector2i(type, offset)] = true
	var element := _part(type, 1)
	match _part(type, 0):
		Op.INT, Op.FLOAT:
			push_types[offset] = _name(type)
		Op.VECTOR:
			for index in mini(_part(type, 2), MOST_PUSH_BYTES):
				_note_push_types(element, offset + index * _size(element), seen)
		Op.ARRAY:
			for index in mini(_part(_part(type, 2), 1), MOST_PUSH_BYTES):
				_note_push_types(element, offset + index * _mark(type, Mark.STRIDE), seen)
		Op.STRUCT:
			for index in _declared[type].size() - 1:
				var start := offset + _mark(type, Mark.OFFSET, index)
				_note_push_types(_part(type, index + 1), start, seen)


func _types_in(outer: int) -> Array:
	var names := {}
	var seen := {}
	var waiting := [outer]
	while waiting:
		var type: int = waiting.pop_back()
		var op := 0 if type in seen else _part(type, 0)
		seen[type] = true
		if op == Op.INT or op == Op.FLOAT:
			names[_name(type)] = true
		elif op == Op.STRUCT:
			waiting.append_array(Array(_declared[type].slice(1)))
		elif op in [Op.VECTOR, Op.MATRIX, Op.ARRAY, Op.RUNTIME_ARRAY]:
			waiting.append(_part(type, 1))
	return names.keys()


# Of a scalar type, as numpy has it.
func _name(type: int) -> String:
	if _part(type, 0) == Op.INT:
		return ("int%d" if _part(type, 2) else "uint%d") % _part(type, 1)
	return "bool" if _part(type, 0) == Op.BOOL else "float%d" % _part(type, 1)


func _size(type: int, depth := 0) -> int:
	match _part(type, 0) if depth < MOST_DEPTH else 0:
		Op.INT, Op.FLOAT:
			return _part(type, 1) >> 3
		Op.VECTOR:
			return _part(type, 2) * _size(_part(type, 1), depth + 1)
		Op.ARRAY:
			return _part(_part(type, 2), 1) * _mark(type, Mark.STRIDE)
		Op.STRUCT:
			var last := _declared[type].size() - 2
			var member := _part(type, last + 1)
			var size := _size(member, depth + 1)
			if _part(member, 0) == Op.MATRIX:
				size = _part(member, 2) * _mark(type, Mark.MATRIX_STRIDE, last)
			return _mark(type, Mark.OFFSET, last) + size
	return 0


func _part(id: int, index: int) -> int:
	return _declared[id][index] if id in _declared and index < _declared[id].size() else 0


func _mark(id: int, decoration: int, member := -1) -> int:
	return _marks.get(Vector3i(id, member, decoration), -1)
