@tool
extends RefCounted
## What a [KomputeNetwork]'s properties ask of a back end. The editor bakes from it too.

const SETTINGS: Array[String] = [
	"device",
	"epochs",
	"batch_size",
	"learning_rate",
	"loss",
	"optimizer",
	"normalize",
	"weight_decay",
	"clip_norm",
	"validation_share",
	"patience",
]


## Why the node cannot open a model, if that is known without a back end.
static func problem(_node: Node, model: Resource) -> String:
	return model._problem() if model else "It has no model. Set its model to a KomputeModel."


## What a back end opens.
static func source(node: Node, model: Resource) -> Dictionary:
	return model._source().merged({"precision": node.precision})


## How it trains.
static func settings(node: Node) -> Dictionary:
	var values := {
		"frozen": node.frozen_layers.duplicate(), "seed": node.model.seed if node.model else 0
	}
	for name in SETTINGS:
		values[name] = node.get(name)
	return values


static func warnings(node: Node) -> PackedStringArray:
	var found := [problem(node, node.model)]
	if node.patience > 0 and node.validation_share == 0.0:
		found.append("Patience watches the validation loss. Set Validation Share too.")
	found.erase("")
	return found
