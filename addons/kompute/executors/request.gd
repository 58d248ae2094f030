@tool
extends RefCounted
## Says which plan is wanted. kpcore compiles it now, or it is found among the baked ones.

const Architecture := preload("../files/architecture.gd")
const Request := preload("request.gd")
const HOW_TO_BAKE := (
	"Baking it needs Python. Play the game from the editor as far as this, and export it again. "
	+ "Without Python, a model's layers and seed cannot be chosen at random."
)

## Such as "predict" or "train mse adam".
var name: String
## What its plan file is baked for, besides the architecture. Every value is text.
var file: Dictionary[String, String] = {"kind": "builtin"}
## Null for a logistic regression.
var architecture: Architecture
## The purpose of the plan, as a message gives it.
var purpose := "the addon's built-in work"
## The sizes of the work, such as its rows. The plan must be at least as large.
var sizes: Dictionary[String, int] = {}
## The programs that will be run. The others need not be compiled.
var programs := PackedStringArray()
var device := "auto"
var precision := "float32"
var budget_ms := INF
## If a GPU has failed at this work, how. "auto" then takes the CPU.
var gpu_failure := ""


static func built_in(plan: String) -> Request:
	var request := Request.new()
	request.name = plan
	return request


static func prediction(of: Architecture, plan := "predict") -> Request:
	var is_policy := of.summary.kind == "policy"
	var request := built_in("act" if is_policy else plan)
	request.architecture = of
	request.file = {"kind": "act" if is_policy else "predict"}
	request.purpose = "predicting with this " + of.summary.kind
	return request


## [param carry] names outputs, each with the input that it feeds in the next call.
static func running(of: Architecture, carry: Dictionary) -> Request:
	var request := prediction(of, "run")
	if carry:
		request.file = {"kind": "carry", "carry": JSON.stringify(carry)}
		request.purpose = "running this network with its carry"
	return request


## [param task] is "embed" or "generate".
static func text(of: Architecture, task: String) -> Request:
	var request := built_in(task)
	request.architecture = of
	request.file = {"kind": "text"}
	request.purpose = "this language model"
	return request


static func training(
	of: Architecture, plan: String, batch_size: int, frozen: PackedStringArray
) -> Request:
	var request := built_in(plan)
	var layers := frozen.duplicate()
	layers.sort()
	request.architecture = of
	request.file = {"kind": "train", "batch_size": str(batch_size), "frozen": ",".join(layers)}
	request.purpose = "training this network with batch_size %d" % batch_size
	request.purpose += " and %s frozen" % [layers] if layers else ""
	return request


## [param settings] has a brain's properties.
static func learning(of: Architecture, plan: String, settings: Variant) -> Request:
	var request := built_in(plan)
	var spelt := PackedStringArray()
	request.architecture = of
	request.file = {"kind": "learn"}
	for size: String in ["rollout", "batch_size", "examples"]:
		request.file[size] = str(settings.get(size))
		spelt.append("%s %s" % [size, request.file[size]])
	request.purpose = "training this policy with " + ", ".join(spelt)
	return request
