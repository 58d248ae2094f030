@tool
extends RefCounted
## Fits a script's constants and buffers to the types that a shader declares.

const Result := preload("../../values/result.gd")
const SpirvInterface := preload("spirv_interface.gd")


## Gives the bytes of a std430 block.
static func push_bytes(constants: Array, interface: SpirvInterface) -> Result:
	var words := []
	var last := 0
	for pair: Array in constants:
		if pair[0] == "bytes":
			var fits: bool = pair[1].size() <= (interface.push_bytes + 15) & ~15
			if fits and pair[1].size() >= interface.push_bytes:
				return Result.of(pair[1].duplicate())
			return _wrong_size(pair[1].size(), interface)
		var parts: Array = pair[1] if pair[1] is Array else [pair[1]]
		while words.size() % nearest_po2(parts.size()):
			words.append(0)
		last = words.size()
		words.append_array(parts)
	# The last vector may be longer than the shader's, as a Color is for a vec3.
	if 4 * words.size() < interface.push_bytes or (words and 4 * last >= interface.push_bytes):
		return _wrong_size(4 * words.size(), interface)
	var bytes := PackedByteArray()
	bytes.resize(4 * words.size())
	for at in range(0, bytes.size(), 4):
		var type: String = interface.push_types.get(at, "float32")
		var number := _in_type(words[at >> 2], type, "The push constant at byte %d" % at)
		if number.failed:
			return number
		if number.value is float:
			bytes.encode_float(at, number.value)
		else:
			bytes.encode_u32(at, number.value)
	return Result.of(bytes)


## Gives the value of each specialisation constant.
static func specialization(constants: Array, interface: SpirvInterface) -> Result:
	var values := []
	for id in constants.size():
		var what := "Specialization constant %d" % id
		if id not in interface.constants or typeof(constants[id][1]) >= TYPE_ARRAY:
			var message := "%s is %s in the shader, but %s was given."
			return Result.failure(
				message % [what, interface.constants.get(id, "absent"), constants[id][0]]
			)
		var number := _in_type(constants[id][1], interface.constants[id], what)
		if number.failed:
			return number
		values.append(number.value)
	return Result.of(values)


## Fails if the shader would read a buffer's bits as numbers of another type.
static func check_buffer(binding: int, kind: String, interface: SpirvInterface) -> Result:
	var slots := interface.slots.filter(
		func(slot: SpirvInterface.Slot) -> bool: return slot.binding == binding
	)
	if kind == "bytes" or slots.is_empty() or slots.any(_fits.bind(kind)):
		return Result.of()
	var message := "Buffer %d holds %s in the shader, but was set with %s values. "
	var cure := "Set a packed array of the shader's type, or its to_byte_array() for the bits."
	return Result.failure(message % [binding, " and ".join(slots[0].types), kind] + cure)


static func _fits(slot: SpirvInterface.Slot, kind: String) -> bool:
	if kind.begins_with("int"):
		var floats := slot.types.count("float32") + slot.types.count("float64")
		var is_cut_in_two := kind == "int64" and slot.stride == 4
		return floats < slot.types.size() and not is_cut_in_two
	return ("float64" if kind == "double" else "float32") in slot.types


static func _in_type(given: Variant, type: String, what: String) -> Result:
	var number := float(given)
	if type == "float32":
		return Result.of(number)
	if type == "bool":
		return Result.of(number != 0.0)
	var cure := "Declare it with 32 bits."
	if type == "int32" or type == "uint32":
		if number == floorf(number) and number >= -(1 << 31) and number < 1 << 32:
			return Result.of(int(number))
		cure = "Pass a whole number that fits 32 bits."
	return Result.failure("%s is %s in the shader, but got %s. %s" % [what, type, given, cure])


static func _wrong_size(size: int, interface: SpirvInterface) -> Result:
	var message := "The shader's push constant block has %d bytes, but got %d. "
	return Result.failure(message % [interface.push_bytes, size] + "Pass a value for each member.")
