@tool
extends "../network/recipe.gd"
## What a [KomputeVision]'s properties ask for.


static func needs_gpu() -> bool:
	return true


static func requests(node: Node, architecture: RefCounted) -> Array:
	return [load(REQUEST).prediction(architecture, "predict")] + super(node, architecture)
