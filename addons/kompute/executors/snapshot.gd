@tool
extends RefCounted
## A picture that is still on the GPU, and that stands for some columns of one row of observations.

const Planes := preload("../values/planes.gd")
## Only these hold the very numbers that the picture has when it is read back.
const FORMATS: Array[Image.Format] = [Image.FORMAT_RGB8, Image.FORMAT_RGBA8]

var texture: Texture2D
## Whatever draws the texture, which is of no use once that is freed.
var source: Object
## The observation's name, and its channels, height and width.
var name: String
var shape: Array
var row: int


## Whether the texture has 8 bits to a colour, and one pixel for each of the observation's.
func fits() -> bool:
	var has_size := texture and texture.get_size() == Vector2(shape[2], shape[1])
	return has_size and RenderingServer.texture_get_format(texture.get_rid()) in FORMATS


## Reads back what the texture holds now. It is empty if that is gone or no longer fits.
func read() -> PackedFloat32Array:
	if not (is_instance_valid(source) and fits()):
		return []
	var image := texture.get_image()
	image.convert(Image.FORMAT_L8 if shape[0] == 1 else Image.FORMAT_RGB8)
	return Planes.of(image)
