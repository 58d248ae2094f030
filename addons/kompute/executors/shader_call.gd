@tool
extends RefCounted
## One call of a user's shader, or one read of its buffers.

const Floats := preload("../values/floats.gd")
const Result := preload("../values/result.gd")


## A buffer's new contents.
class Upload:
	## It rises with each [code]set_buffer[/code], so that a repeated upload can be skipped.
	var version: int
	## The GLSL type of an element, or "bytes".
	var kind: String
	var data: Variant

	func bytes() -> PackedByteArray:
		if data is PackedByteArray:
			return data
		return (Floats.flattened(data) if "vec" in kind else data).to_byte_array()


var device: String
## By binding.
var uploads: Dictionary[int, Upload] = {}
## GLSL text or SPIR-V bytes. With none, it only reads.
var source: Variant
var groups: Array
## Each is a GLSL type and a value.
var push: Array
var constants: Array
## The buffer to read, and the GLSL type of its elements.
var binding := -1
var kind: String
## The warnings of a run, or the bytes of a read. It is null until the call has been performed.
var result: Result
