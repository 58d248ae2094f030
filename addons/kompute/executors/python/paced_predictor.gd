@tool
extends "predictor.gd"
## A predictor for long work. kpcore cannot cut a prediction into slices, so the GPU time that one
## took is paid for in turns before the next. The work then keeps to its budget on average.

const Scheduler := preload("../scheduler.gd")

var scheduler: Scheduler

var _owed_ms := 0.0
var _owed_since := 0


## Only one thread at a time may call it.
func _predict(query: Query) -> Result:
	_owed_ms -= (Engine.get_process_frames() - _owed_since) * query.pace.budget_ms
	while _owed_ms > 0.0:
		var ticket := scheduler.wait_for_turn(query.pace)
		var paid := minf(_owed_ms, ticket.granted_ms)
		scheduler.settle(ticket, paid)
		if paid == 0.0:
			return Result.failure("", ERR_SKIP)
		_owed_ms -= paid
	_owed_since = Engine.get_process_frames()
	var found := super(query)
	_owed_ms = 0.0 if found.failed else found.value.gpu_ms[0]
	return found
