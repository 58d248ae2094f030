extends RefCounted
## Renders viewports at once, between the game's own frames, and reads their pixels.

const Planes := preload("../values/planes.gd")
const Sketch := preload("sketch.gd")


## Draws these viewports as the nodes stand now. The window is not drawn, and no time passes.
## [param aim] is called once the nodes' own transforms have reached the renderer.
static func render(tree: SceneTree, viewports: Array[RID], aim: Callable) -> void:
	# Godot would tell the renderer of moved nodes only at the end of the tick.
	tree.root.propagate_call(&"force_update_transform")
	var smoothed := _stop_interpolation(tree.root) if tree.physics_interpolation else []
	aim.call()
	var modes: Dictionary[RID, RenderingServer.ViewportUpdateMode] = {}
	for viewport: RID in viewports + [tree.root.get_viewport_rid()]:
		modes[viewport] = RenderingServer.viewport_get_update_mode(viewport)
	for viewport in modes:
		var mode := RenderingServer.VIEWPORT_UPDATE_DISABLED
		if viewport in viewports:
			mode = RenderingServer.VIEWPORT_UPDATE_ONCE
		RenderingServer.viewport_set_update_mode(viewport, mode)
	tree.call_group(Sketch.GROUP, &"set_hidden", true)
	# Scripts that await frame_post_draw mean a frame of the game.
	RenderingServer.set_block_signals(true)
	RenderingServer.force_draw(false)
	RenderingServer.set_block_signals(false)
	tree.call_group(Sketch.GROUP, &"set_hidden", false)
	for viewport in modes:
		RenderingServer.viewport_set_update_mode(viewport, modes[viewport])
	for item: RID in smoothed:
		RenderingServer.canvas_item_set_interpolated(item, true)


## A viewport's picture from 0 to 1, channel after channel and row after row.
static func read(viewport: Viewport, size: Vector2i, is_grey: bool) -> PackedFloat32Array:
	var image := viewport.get_texture().get_image()
	if image.get_size() != size:
		image.resize(size.x, size.y, Image.INTERPOLATE_TRILINEAR)
	image.convert(Image.FORMAT_RGB8)
	# Such a picture is in linear colour, except with the Compatibility renderer.
	if viewport.use_hdr_2d and RenderingServer.get_rendering_device():
		image.linear_to_srgb()
	if is_grey:
		image.convert(Image.FORMAT_L8)
	return Planes.of(image)


# Physics interpolation shows nodes between their last two places. In 3D the next frame puts them
# back there. In 2D it must be turned on again, for the items that this returns.
static func _stop_interpolation(root: Node) -> Array:
	for node: VisualInstance3D in root.find_children("*", "VisualInstance3D", true, false):
		# These particles are drawn in world space, whatever their node's transform.
		if node is not CPUParticles3D or node.local_coords:
			RenderingServer.instance_set_transform(node.get_instance(), node.global_transform)
	var items := []
	for node: CanvasItem in root.find_children("*", "CanvasItem", true, false):
		if node.is_physics_interpolated():
			items.append(node.get_canvas_item())
			RenderingServer.canvas_item_set_interpolated(items[-1], false)
	return items
