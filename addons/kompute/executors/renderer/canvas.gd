@tool
extends RefCounted
## A texture on the renderer's device that a kernel can draw into.

const Device := preload("device.gd")

var texture: RID
var size: Vector2i

var _device: Device


func _init(device: Device, wanted: Vector2i) -> void:
	_device = device
	size = wanted
	var format := RDTextureFormat.new()
	format.width = size.x
	format.height = size.y
	format.format = RenderingDevice.DATA_FORMAT_R8G8B8A8_UNORM
	format.add_shareable_format(format.format)
	# A 3D material samples a colour through this view.
	format.add_shareable_format(RenderingDevice.DATA_FORMAT_R8G8B8A8_SRGB)
	format.usage_bits = (
		RenderingDevice.TEXTURE_USAGE_STORAGE_BIT
		| RenderingDevice.TEXTURE_USAGE_SAMPLING_BIT
		| RenderingDevice.TEXTURE_USAGE_CAN_COPY_FROM_BIT
	)
	texture = device.own(device.rd.texture_create(format, RDTextureView.new()))


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_device.discard([texture])


## Call it on the main thread. The picture then lasts as long as [param shown] does.
func show_in(shown: Texture2DRD) -> void:
	if shown.get_meta(&"_kompute_canvas", shown) != self:
		shown.texture_rd_rid = texture
		shown.set_meta(&"_kompute_canvas", self)
