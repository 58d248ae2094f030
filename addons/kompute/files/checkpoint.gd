@tool
extends RefCounted
## What a training run needs in order to go on, and its place in a policy's file.

const Checkpoint := preload("checkpoint.gd")
const Files := preload("files.gd")
const Floats := preload("../values/floats.gd")
const Json := preload("json.gd")
const ModelFile := preload("model_file.gd")
const Result := preload("../values/result.gd")
const Safetensors := preload("safetensors.gd")
const MOMENTS: Array[String] = ["first", "second"]
const STATE := {
	"step": [0, 1 << 32], "epoch": [0, 1 << 32], "first_mass": TYPE_FLOAT, "second_mass": TYPE_FLOAT
}
const FIELDS := {
	"steps": Json.COUNT,
	"seconds": TYPE_FLOAT,
	"level": [-(1 << 53), 1 << 53],
	"model_digests": [TYPE_STRING],
}


## Adam's state, by the names of a plan's ports.
class Optimizer:
	var state := {}
	var moments: Dictionary[String, PackedByteArray] = {}

	## The number of weights that it is for.
	func size() -> int:
		return moments.first.size() >> 2


var steps := 0
var seconds := 0.0
var level := 0
## Of this level.
var best_score := -INF
## The SHA-256 of the best model's file, and of the one before it, since a crash may have come
## between writing the checkpoint and writing that file.
var model_digests := []
## It is null before the first update.
var optimizer: Optimizer


## Gives the Checkpoint in a file.
static func read(path: String) -> Result:
	var content := Files.read(path)
	var unpacked := content if content.failed else Files.unpack(Files.MODEL, content.value, path)
	if unpacked.failed:
		return unpacked
	var file: Safetensors.Contents = unpacked.value
	var trainer: Variant = file.descriptions.model.get("trainer")
	if not (Json.fits(trainer, FIELDS) and trainer.get("best_score", 0.0) is float):
		return Result.failure("%s is not the checkpoint of a training run." % path)
	var checkpoint := Checkpoint.new()
	for field: String in FIELDS:
		checkpoint.set(field, trainer[field])
	checkpoint.best_score = trainer.get("best_score", -INF)
	if "state" in trainer:
		checkpoint.optimizer = _optimizer_in(file, trainer.state)
		if not checkpoint.optimizer:
			return Files.damaged(path, "its optimiser's state is incomplete or not finite")
	return Result.of(checkpoint)


## The bytes of a file that holds this and a policy.
func to_content(policy: ModelFile) -> PackedByteArray:
	var trainer := {"best_score": best_score} if is_finite(best_score) else {}
	for field: String in FIELDS:
		trainer[field] = get(field)
	var tensors := policy.tensors.duplicate()
	if optimizer:
		trainer.state = optimizer.state
		for name in MOMENTS:
			var moment := Safetensors.Tensor.new([optimizer.size()], optimizer.moments[name])
			tensors[ModelFile.CHECKPOINT + name] = moment
	return policy.architecture.pack(tensors, {"trainer": trainer})


static func _optimizer_in(file: Safetensors.Contents, state: Variant) -> Optimizer:
	if not Json.fits(state, STATE):
		return null
	var found := Optimizer.new()
	for name: String in STATE:
		found.state[name] = state[name]
	for name in MOMENTS:
		var moment: Safetensors.Tensor = file.tensors.get(ModelFile.CHECKPOINT + name)
		if not (moment and moment.dtype == "F32" and Floats.are_finite(moment.data)):
			return null
		found.moments[name] = moment.data
	return found if found.moments.first.size() == found.moments.second.size() else null
