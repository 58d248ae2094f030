@tool
extends "step.gd"
## A dispatch between a buffer and a texture.
##
## A viewport's texture is replaced whenever it is resized, so it is looked up as it is recorded.

const Canvas := preload("canvas.gd")
const Sight := preload("../sight.gd")
const GROUP_SIZE := 128.0
const PIXELS_A_MICROSECOND := 500.0
## Godot keeps linear light in textures of these formats, and sRGB in all others.
const FLOAT_FORMATS: Array[RenderingDevice.DataFormat] = [
	RenderingDevice.DATA_FORMAT_R16_SFLOAT,
	RenderingDevice.DATA_FORMAT_R16G16_SFLOAT,
	RenderingDevice.DATA_FORMAT_R16G16B16_SFLOAT,
	RenderingDevice.DATA_FORMAT_R16G16B16A16_SFLOAT,
	RenderingDevice.DATA_FORMAT_R32_SFLOAT,
	RenderingDevice.DATA_FORMAT_R32G32_SFLOAT,
	RenderingDevice.DATA_FORMAT_R32G32B32_SFLOAT,
	RenderingDevice.DATA_FORMAT_R32G32B32A32_SFLOAT,
	RenderingDevice.DATA_FORMAT_E5B9G9R9_UFLOAT_PACK32,
	RenderingDevice.DATA_FORMAT_B10G11R11_UFLOAT_PACK32,
	RenderingDevice.DATA_FORMAT_BC6H_SFLOAT_BLOCK,
	RenderingDevice.DATA_FORMAT_BC6H_UFLOAT_BLOCK,
]

## Whether the source was gone, or had no picture, when this was last recorded.
var has_missed := false

var _settings: PackedInt32Array
var _sight: Sight
var _gain: Vector4
var _shift: Vector4
var _sampler: RID
var _seen: RID
var _canvas: Canvas


## [param settings] come from picture.gd.
func _init(
	compiled: Pipelines.Kernel, buffer: RID, settings: PackedInt32Array, sight: Sight
) -> void:
	super(compiled, [buffer])
	_settings = settings
	_sight = sight
	groups = Vector3i(ceili(settings[3] / GROUP_SIZE), 1, 1)
	baked_cost = 4.0 + settings[3] / PIXELS_A_MICROSECOND
	_lay_out(Rect2(), false)


## Has each channel multiplied and then shifted.
func scale_by(gain: Vector4, shift: Vector4) -> void:
	_gain = gain
	_shift = shift
	_lay_out(Rect2(), false)


func read_through(sampler: RID) -> void:
	_sampler = sampler


func draw_into(canvas: Canvas) -> void:
	_canvas = canvas
	bind(RenderingDevice.UNIFORM_TYPE_IMAGE, [canvas.texture])


func record(rd: RenderingDevice, list: int) -> void:
	if _sampler.is_valid():
		var texture := RenderingServer.texture_get_rd_texture(_sight.source)
		has_missed = not rd.texture_is_valid(texture)
		if has_missed:
			return
		if texture != _seen:
			_look_at(texture, rd.texture_get_format(texture))
	if not rd.uniform_set_is_valid(_uniforms[0]):
		_uniforms[0] = UniformSetCacheRD.get_cache(kernel.shader, 0, bindings)
	super(rd, list)


func _look_at(texture: RID, format: RDTextureFormat) -> void:
	var whole := Rect2(0, 0, format.width, format.height)
	_lay_out(_sight.region if _sight.region.has_area() else whole, format.format in FLOAT_FORMATS)
	bindings.resize(1)
	bind(RenderingDevice.UNIFORM_TYPE_SAMPLER_WITH_TEXTURE, [_sampler, texture])
	_uniforms[0] = RID()
	_seen = texture


func _lay_out(region: Rect2, is_source_linear: bool) -> void:
	var flags := PackedInt32Array([_sight.is_reversed, _sight.is_linear, is_source_linear, 0])
	var numbers := PackedFloat32Array()
	var corner := Vector4(region.position.x, region.position.y, region.size.x, region.size.y)
	for vector: Vector4 in [corner, _gain, _shift]:
		numbers.append_array([vector.x, vector.y, vector.z, vector.w])
	push = (_settings + flags).to_byte_array() + numbers.to_byte_array()
