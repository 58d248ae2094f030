@tool
extends "../recipe.gd"
## What a [KomputeShader]'s properties ask for.

const Result := preload("../../values/result.gd")
const ONE_SOURCE := "Set exactly one of shader_file, code and spirv."


static func warnings(node: Node) -> PackedStringArray:
	return [] if _has_one_source(node) else [ONE_SOURCE]


static func python_problem(node: Node) -> String:
	if RegEx.create_from_string(r"(?m)^\s*#\s*include").search(node.code):
		return "Its code has an #include. Put the code in a .glsl file, and set shader_file."
	return super(node)


static func needs_gpu() -> bool:
	return true


## Gives GLSL text or SPIR-V bytes.
static func source(settings: Variant) -> Result:
	if not _has_one_source(settings):
		return Result.failure(ONE_SOURCE)
	var file: RDShaderFile = settings.shader_file
	if not file:
		return Result.of(settings.code if settings.code else settings.spirv.duplicate())
	var is_plain := file.get_version_list() == ([&""] as Array[StringName])
	var compiled := file.get_spirv() if is_plain else RDShaderSPIRV.new()
	if compiled.bytecode_compute:
		return Result.of(compiled.bytecode_compute)
	var cure := "Give it one #[compute] section that compiles, and no #[versions]. "
	var cause := file.base_error + compiled.compile_error_compute
	return Result.failure("shader_file has no compute stage. " + (cure + cause).strip_edges())


static func _has_one_source(settings: Variant) -> bool:
	var are_set := [settings.shader_file != null, settings.code != "", settings.spirv.size() > 0]
	return are_set.count(true) == 1
