@tool
extends RefCounted
## Shares each frame's time on a device among all long work, in turns. Any thread may use it.
##
## Decisions and short predictions do not ask it, and so overtake what waits here.

const Pace := preload("pace.gd")
const SETTING := "kompute/gpu/frame_budget_ms"
const USUAL_FRAME_BUDGET_MS := 4.0
## The length of a turn on the CPU, for work that has no budget there.
const CPU_TURN_MS := 5.0
## The length of a turn for work that the game waits for. It is far from the system's GPU watchdog.
const AWAITED_TURN_MS := 100.0


## A request for one turn.
class Ticket:
	var pace: Pace
	## It is negative until the turn has come, and 0 if the work was cancelled meanwhile.
	var granted_ms := -1.0
	var frame: int
	var turn := Semaphore.new()


var _is_gpu: bool
# The mutex guards what follows it.
var _mutex := Mutex.new()
var _waiting: Array[Ticket] = []
var _running: Array[Ticket] = []
var _frame := 0
var _is_closed := false
var _spent_ms := 0.0
var _frame_budget_ms := USUAL_FRAME_BUDGET_MS


## A CPU has no frame to keep to, but runs one turn at a time.
func _init(is_gpu: bool) -> void:
	_is_gpu = is_gpu


## Call it on the main thread.
func begin_frame() -> void:
	_mutex.lock()
	_frame += 1
	_spent_ms = 0.0
	if _waiting:
		_frame_budget_ms = frame_budget_ms()
	_grant_and_unlock()


## Looks at the queue again, since a pace has changed and no frame may come.
func reconsider() -> void:
	_mutex.lock()
	_grant_and_unlock()


static func frame_budget_ms() -> float:
	return maxf(ProjectSettings.get_setting(SETTING, USUAL_FRAME_BUDGET_MS), 0.1)


## Treats all work as cancelled, from now on.
func close() -> void:
	_mutex.lock()
	_is_closed = true
	_grant_and_unlock()


## Joins the queue.
func ask(pace: Pace) -> Ticket:
	var ticket := Ticket.new()
	ticket.pace = pace
	_mutex.lock()
	_waiting.append(ticket)
	_grant_and_unlock()
	return ticket


func wait_for_turn(pace: Pace) -> Ticket:
	var ticket := ask(pace)
	ticket.turn.wait()
	return ticket


## Ends a turn. What it has not used goes to the next in the queue.
func settle(ticket: Ticket, used_ms: float) -> void:
	_mutex.lock()
	_running.erase(ticket)
	var pace := ticket.pace
	if ticket.granted_ms > 0.0:
		pace.device_ms = used_ms + (pace.device_ms if pace.frame == ticket.frame else 0.0)
		pace.frame = ticket.frame
		_spent_ms += used_ms if ticket.frame == _frame else 0.0
	_grant_and_unlock()


func _grant_and_unlock() -> void:
	var granted: Array[Ticket] = []
	var left := _time_left() if _waiting else 0.0
	for ticket in _waiting:
		var wanted := _wanted(ticket.pace)
		if ticket.pace.is_cancelled or _is_closed:
			ticket.granted_ms = 0.0
		elif ticket.pace.is_awaited:
			ticket.granted_ms = AWAITED_TURN_MS
		elif wanted > 0.0 and left >= wanted / 2.0:
			ticket.granted_ms = minf(wanted, left)
			left = left - ticket.granted_ms if _is_gpu else 0.0
		else:
			# The first that does not fit goes first in the next frame, so none overtakes it.
			left = 0.0 if wanted > 0.0 else left
			continue
		ticket.frame = _frame
		granted.append(ticket)
	for ticket in granted:
		_waiting.erase(ticket)
		_running.append(ticket)
	_mutex.unlock()
	for ticket in granted:
		ticket.turn.post()


# Turns that began in earlier frames and have not ended count too.
func _time_left() -> float:
	if not _is_gpu:
		return 0.0 if _running else INF
	var limit := _frame_budget_ms
	var taken := _spent_ms
	for ticket in _waiting:
		limit = maxf(limit, ticket.pace.budget_ms)
	for ticket in _running:
		limit = maxf(limit, ticket.pace.budget_ms)
		taken += ticket.granted_ms
	return limit - taken


# What is left of its own budget in this frame, or 0 if that is too little to be worth a turn.
func _wanted(pace: Pace) -> float:
	if pace.skipped_frame == _frame:
		return 0.0
	if not (_is_gpu or pace.has_cpu_budget):
		return CPU_TURN_MS
	var left := pace.budget_ms - (pace.device_ms if pace.frame == _frame else 0.0)
	return left if left >= pace.budget_ms / 2.0 else 0.0
