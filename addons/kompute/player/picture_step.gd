@tool
extends "step.gd"
## A dispatch between a buffer and a texture.
##
## A viewport's texture is replaced whenever it is resized, so it is looked up as it is recorded.

const Baked := preload("baked.gd")
const Canvas := preload("canvas.gd")
const Floats := preload("floats.gd")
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

var _facts: Dictionary
var _settings: Dictionary
var _shader: RID
var _bindings: Array[RDUniform] = []
var _sampler: RID
var _source: RID
var _region: Rect2
var _seen: RID
var _canvas: Canvas


func _init(device: Device, baked: Baked, kernel: String, buffer: RID, settings: Dictionary) -> void:
	_facts = baked.facts.vision
	_settings = settings
	_shader = device.shader(baked.blob("kernel/vision/" + kernel))
	_bindings.append(uniform(RenderingDevice.UNIFORM_TYPE_STORAGE_BUFFER, 0, [buffer]))
	pipeline = device.pipeline(_shader, [])
	push = Floats.encode(_facts.settings, settings, _facts.settings_bytes)
	groups = Vector3i(ceili(settings.count / _facts.group), 1, 1)


## [param source] is the RenderingServer's. An empty [param region] is the whole of it.
func read_from(device: Device, source: RID, region: Rect2) -> void:
	_sampler = device.sampler()
	_source = source
	_region = region


func draw_into(canvas: Canvas) -> void:
	_canvas = canvas
	_bindings.append(uniform(RenderingDevice.UNIFORM_TYPE_IMAGE, 1, [canvas.texture]))


func record(rd: RenderingDevice, list: int) -> void:
	if _sampler.is_valid():
		var texture := RenderingServer.texture_get_rd_texture(_source)
		has_missed = not rd.texture_is_valid(texture)
		if has_missed:
			return
		if texture != _seen:
			_look_at(texture, rd.texture_get_format(texture))
	if not rd.uniform_set_is_valid(uniforms):
		uniforms = UniformSetCacheRD.get_cache(_shader, 0, _bindings)
	super(rd, list)


func _look_at(texture: RID, format: RDTextureFormat) -> void:
	var region := _region if _region.has_area() else Rect2(0, 0, format.width, format.height)
	_settings.region = Vector4(region.position.x, region.position.y, region.size.x, region.size.y)
	_settings.is_source_linear = int(format.format in FLOAT_FORMATS)
	push = Floats.encode(_facts.settings, _settings, _facts.settings_bytes)
	var sampled := uniform(
		RenderingDevice.UNIFORM_TYPE_SAMPLER_WITH_TEXTURE, 1, [_sampler, texture]
	)
	_bindings = [_bindings[0], sampled]
	uniforms = RID()
	_seen = texture
