@tool
extends RefCounted
## Converts between an [Image] and planes: its values channel after channel, and row after row.
##
## Seen as an image with a row for each pixel, interleaved values have a column for each channel. So
## copying columns does the work, with no loop over pixels.


## From 0 to 1, for an image in [constant Image.FORMAT_RGB8] or [constant Image.FORMAT_L8].
static func of(image: Image) -> PackedFloat32Array:
	var channels := 1 if image.get_format() == Image.FORMAT_L8 else 3
	var pixels := image.get_width() * image.get_height()
	var table := Image.create_from_data(channels, pixels, false, Image.FORMAT_R8, image.get_data())
	var planes := Image.create_empty(1, channels * pixels, false, Image.FORMAT_R8)
	for channel in channels:
		planes.blit_rect(table, Rect2i(channel, 0, 1, pixels), Vector2i(0, channel * pixels))
	planes.convert(Image.FORMAT_RF)
	return planes.get_data().to_float32_array()


## An image whose red, green and blue are the planes with these three indices.
static func to_image(values: PackedFloat32Array, size: Vector2i, indices: Array) -> Image:
	var pixels := size.x * size.y
	var bytes := values.to_byte_array()
	var planes := Image.create_from_data(1, values.size(), false, Image.FORMAT_RF, bytes)
	var table := Image.create_empty(3, pixels, false, Image.FORMAT_RF)
	for column in 3:
		table.blit_rect(planes, Rect2i(0, indices[column] * pixels, 1, pixels), Vector2i(column, 0))
	var image := Image.create_from_data(size.x, size.y, false, Image.FORMAT_RGBF, table.get_data())
	image.convert(Image.FORMAT_RGBAH)
	return image
