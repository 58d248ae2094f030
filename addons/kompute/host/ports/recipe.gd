@tool
extends "../recipe.gd"
## What [KomputeSummator] and [KomputeModelML] ask for.


static func python_problem(_node: Node) -> String:
	return "It runs only in Python. %s, or remove the node." % SHIP_PYTHON
