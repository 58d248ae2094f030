@tool
extends RefCounted
## What to look at, and how its colours become numbers. [KomputeVision] explains each field.

const LONGEST_SIDE := 2048

## It keeps [member source] alive.
var texture: Texture2D
## The RenderingServer's.
var source: RID
## An empty one is the whole texture.
var region: Rect2
var resolution: Vector2i
var is_linear: bool
var is_reversed: bool
var mean: Vector3
var deviation: Vector3
var output_range: Vector2


## It is equal for two that need the same dispatches.
func key() -> Array:
	return [source, region, resolution, is_linear, is_reversed, mean, deviation, output_range]
