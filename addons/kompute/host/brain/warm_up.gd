@tool
extends RefCounted
## Readies a model for each new size of crowd on another thread, since kernels may have to compile.

const BrainModel := preload("model.gd")
## Most warm-ups are over at once, and are worth this wait so that no decision is put off.
const WAIT_USEC := 4000

var _begun: Dictionary[Array, bool] = {}
# The thread pool's, or -1.
var _task := -1


## Whether so many agents can be answered without a long wait. If not, ask again later.
## [param settings] are those of the model's [code]prepare[/code], but for the number of agents.
func is_ready(model: BrainModel, settings: Dictionary, agents: int) -> bool:
	var key := settings.values() + [nearest_po2(agents)]
	if _task < 0 and key not in _begun:
		_begun[key] = true
		var work := _run.bind(model, settings.merged({"agents": agents}))
		_task = WorkerThreadPool.add_task(work, true)
		var deadline := Time.get_ticks_usec() + WAIT_USEC
		while Time.get_ticks_usec() < deadline and not WorkerThreadPool.is_task_completed(_task):
			OS.delay_usec(100)
	if _task >= 0 and WorkerThreadPool.is_task_completed(_task):
		join()
	return _task < 0 and key in _begun


func join() -> void:
	if _task >= 0:
		WorkerThreadPool.wait_for_task_completion(_task)
	_task = -1


# A failure comes again in the decision, which reports it.
static func _run(model: BrainModel, settings: Dictionary) -> void:
	model.prepare(settings)
