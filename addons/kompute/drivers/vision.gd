@tool
extends "network.gd"
## The work behind [KomputeVision]: saying what to look at, and keeping its texture up to date.

const MOST_UPDATES := 2

var _updates := 0


static func warnings(node: Node) -> PackedStringArray:
	var found := PackedStringArray()
	if node.source and node.viewport:
		found.append("Set either Source or Viewport, not both.")
	if ProjectSettings.get_setting("rendering/renderer/rendering_method") == "gl_compatibility":
		found.append("It needs the Forward+ or the Mobile renderer.")
	return found


func see(operation: String, fallback: Variant, more := []) -> Signal:
	return link.request_async(operation, [_sight()] + more, fallback)


func keep_updating() -> void:
	if _updates < MOST_UPDATES:
		_updates += 1
		_node.update_texture_async().connect(_on_updated)


func learn_to_paint() -> void:
	var sight: Variant = _sight()
	follow(null)
	begin_training("vision.paint", Recipe.settings(_node), [sight])


# The settings as they are now, or an argument that makes the job fail.
func _sight() -> Variant:
	var refusal: Variant = open_later()
	if _node.device != "renderer":
		return str.bind('device is "%s", but only "renderer" can see textures.' % _node.device)
	var has_viewport := is_instance_valid(_node.viewport)
	if refusal or (_node.source and has_viewport):
		return refusal if refusal else str.bind("Set either source or viewport, not both.")
	var texture: Texture2D = _node.viewport.get_texture() if has_viewport else _node.source
	var region := Rect2(Vector2.ZERO, texture.get_size() if texture else Vector2.ZERO)
	var is_part := texture is AtlasTexture
	while texture is AtlasTexture or texture is CanvasTexture:
		region.position += texture.region.position if texture is AtlasTexture else Vector2.ZERO
		region.size -= texture.margin.size if texture is AtlasTexture else Vector2.ZERO
		texture = texture.atlas if texture is AtlasTexture else texture.diffuse_texture
	return {
		"texture": texture,
		"source": texture.get_rid() if texture else RID(),
		"region": region if is_part else Rect2(),
		"resolution": _node.resolution,
		"is_linear": _node.color_space == _node.ColorSpace.LINEAR,
		"is_reversed": _node.channel_order == _node.ChannelOrder.BGR,
		"mean": _node.mean,
		"deviation": _node.deviation,
		"output_range": _node.output_range,
		"budget_ms": _node.gpu_budget_ms,
	}


func _on_updated(_ok: bool) -> void:
	_updates -= 1
