@tool
extends RefCounted
## Tells from a network's graph whether its outputs are probabilities or the numbers of classes.

const Summary := preload("model_summary.gd")
const MEANINGS := {
	"sigmoid": "probabilities",
	"Sigmoid": "probabilities",
	"Softmax": "probabilities",
	"ArgMax": "class_ids",
	"ArgMin": "class_ids",
}
## These pass their first input's values on.
const PASSING := [
	"reshape",
	"dropout",
	"Identity",
	"Reshape",
	"Squeeze",
	"Unsqueeze",
	"Flatten",
	"Cast",
	"Dropout"
]


## "probabilities", "class_ids", or nothing if the last operator does not say.
static func meaning_of(graph: Dictionary) -> String:
	var makers := {}
	var varying := {}
	for input: Variant in Summary._list(graph, "inputs"):
		varying[Summary._text(input, "name")] = true
	for node: Variant in Summary._list(graph, "nodes"):
		var reads := Summary._list(node, "inputs").any(Callable.create(varying, &"has"))
		for name: Variant in Summary._list(node, "outputs") + [Summary._text(node, "output")]:
			makers[name] = node
			if reads and name and Summary._text(node, "op") not in ["Shape", "Size"]:
				varying[name] = true
	# As in kpcore, the output that counts is the first that is computed from an input.
	for output: Variant in Summary._list(graph, "outputs"):
		var name: Variant = output.get("name") if output is Dictionary else output
		var last: Variant = _origin(name, makers)
		if name in varying and last != null:
			return _meaning(last, makers)
	return ""


# The node that made a value, or null if it is an input handed back.
static func _origin(name: Variant, makers: Dictionary) -> Variant:
	var node: Variant = makers.get(name)
	for step in makers.size():
		if Summary._text(node, "op") not in PASSING:
			break
		node = makers.get(_first_input(node))
	return node


static func _meaning(node: Variant, makers: Dictionary) -> String:
	var inputs := Summary._list(node, "inputs").map(Callable.create(makers, &"get"))
	var ops := ([node] + inputs).map(Summary._text.bind("op"))
	# The operator table spells a softmax out.
	if ops == ["divide", "exp", "sum"] and makers.get(_first_input(inputs[1])) == inputs[0]:
		return "probabilities"
	return MEANINGS.get(ops[0], "")


static func _first_input(node: Variant) -> Variant:
	return (Summary._list(node, "inputs") + [null])[0]
