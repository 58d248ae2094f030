@tool
extends RefCounted
## What a node's properties ask for. The editor warns, bakes and checks an export from it.
##
## A family's recipe.gd overrides what differs. A family that has none takes this one.

# It is not preloaded, because a game may compile a recipe on the main thread.
const REQUEST := "res://addons/kompute/executors/request.gd"
const SHIP_PYTHON := "In a desktop preset, set Kompute > Runtime to Python"


## Why the node cannot do without Python, and the cure. It is empty if it can.
static func python_problem(node: Node) -> String:
	if node.get("device") in [null, "auto", "renderer"]:
		return ""
	return 'Its device is "%s", which needs Python. Set it to "auto".' % node.device


## Whether plain GDScript can do none of its work.
static func needs_gpu() -> bool:
	return false


static func may_train(node: Node) -> bool:
	return node.has_method("is_training")


## The models that it may have, each as the bytes of a file or as the design of an untrained one.
## It starts with the first.
static func models(_node: Node) -> Array:
	return []


## The Requests that it makes for a model of this Architecture. It is of no use without the first.
static func requests(_node: Node, _architecture: RefCounted) -> Array:
	return []
