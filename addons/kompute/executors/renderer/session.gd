@tool
extends "../session.gd"
## A baked plan on the addon's own device.

const LoadedPlan := preload("loaded_plan.gd")

var _plan: LoadedPlan


func _init(plan: LoadedPlan) -> void:
	_plan = plan
	ports = plan.ports
	sizes = plan.sizes


func submit(batch: Batch, pace: Pace) -> Result:
	var problem := problem_with(batch)
	if problem:
		return Result.failure(problem, ERR_INVALID_DATA)
	var job := _plan.new_job()
	for write in batch.writes:
		_plan.write(
			job, write.port, ports[write.port].encode(write.value), write.first_row, write.width
		)
	for runs: Array in [batch.runs, batch.repeats, batch.closing]:
		for run: Batch.Run in runs:
			job.run(_plan.program(run.program), run.turns, is_same(runs, batch.repeats))
	var pieces: Dictionary[String, Array] = {}
	for port in batch.reads:
		pieces[port] = []
		_plan.read(job, port, ports[port].shape[0], pieces[port])
	var done := job.perform(pace)
	if done.failed:
		return done
	var readout := Readout.new(ports)
	for port in pieces:
		readout.parts[port] = _plan.rows_of(port, pieces[port])
	return Result.of(readout)
