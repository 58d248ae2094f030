@tool
extends RefCounted
## The threads on which calls do their work. They wait for Python or a GPU most of the time.
##
## Each node has a lane, so that its calls do not wait for another node's.

const Call := preload("call.gd")
const Result := preload("../values/result.gd")
## With this many threads busy, no call starts.
const MOST_BUSY := 64
## With this many busy, a lane that is running a call starts no second one.
const MOST_BUSY_TO_SHARE := 8
## A call keeps a core busy for about this long as it starts, so only a few start at once.
const STARTING_MS := 30


class Lane:
	## How many of its calls may run at once. At 0, all may, however busy the threads are.
	var width: int
	var running := 0
	var waiting: Array[Call] = []
	## Calls are answered in the order in which they were made.
	var unanswered: Array[Call] = []

	func _init(most: int) -> void:
		width = most


var _before_work: Callable
var _most_starting := maxi(2, OS.get_processor_count() >> 1)
var _wake := Semaphore.new()
# The mutex guards what follows it, and the lanes.
var _mutex := Mutex.new()
var _threads: Array[Thread] = []
var _lanes: Array[Lane] = []
# When each began, of the calls that may still be starting.
var _starting: Dictionary[int, int] = {}
var _idle := 0
var _busy := 0
var _is_stopping := false


## [param before_work] is called on each thread before a call, until it has returned true there.
func _init(before_work: Callable) -> void:
	_before_work = before_work


func submit(lane: Lane, call: Call) -> void:
	_mutex.lock()
	if not _is_stopping:
		if lane.unanswered.is_empty():
			_lanes.append(lane)
		lane.unanswered.append(call)
		lane.waiting.append(call)
		if _threads.is_empty() and OS.has_feature("threads"):
			_add_thread()
	_mutex.unlock()
	_wake.post()


func is_idle() -> bool:
	return _lanes.is_empty()


## The calls that can now be answered. Where there are no threads, this does their work.
func take_ended() -> Array[Call]:
	var ended: Array[Call] = []
	while not OS.has_feature("threads") and _perform_next():
		pass
	_mutex.lock()
	for lane: Lane in _lanes.duplicate():
		for call: Call in lane.unanswered.duplicate() if lane.width == 0 else []:
			if call.result:
				lane.unanswered.erase(call)
				ended.append(call)
		while lane.unanswered and lane.unanswered[0].result:
			ended.append(lane.unanswered.pop_front())
		if lane.unanswered.is_empty():
			_lanes.erase(lane)
	_mutex.unlock()
	start_more()
	return ended


## Lets waiting calls take the place of those that are past their start.
func start_more() -> void:
	_mutex.lock()
	for id: int in _starting.keys():
		if Time.get_ticks_msec() - _starting[id] >= STARTING_MS:
			_starting.erase(id)
			_wake.post()
	_mutex.unlock()


## Drops the calls that wait, and waits for those that run.
func stop() -> void:
	_mutex.lock()
	_is_stopping = true
	_mutex.unlock()
	if _threads:
		_wake.post(_threads.size())
	for thread in _threads:
		thread.wait_to_finish()
	for lane in _lanes:
		lane.waiting.clear()
		lane.unanswered.clear()
	_lanes.clear()


func _add_thread() -> void:
	_idle += 1
	_threads.append(Thread.new())
	_threads[-1].start(_serve)


func _serve() -> void:
	var is_set_up := false
	while not _is_stopping:
		_wake.wait()
		is_set_up = is_set_up or _before_work.call()
		while _perform_next():
			pass


func _perform_next() -> bool:
	_mutex.lock()
	var has_room := _starting.size() < _most_starting and not _is_stopping
	var index := _lanes.find_custom(_may_start) if has_room else -1
	if index < 0:
		_mutex.unlock()
		return false
	var lane: Lane = _lanes.pop_at(index)
	_lanes.append(lane)
	var call: Call = lane.waiting.pop_front()
	_starting[call.get_instance_id()] = Time.get_ticks_msec()
	_count(lane, 1)
	# One is kept in reserve, since starting a thread would cost the main one time.
	if _idle == 0 and _threads:
		_add_thread()
	_mutex.unlock()
	var result := call.perform()
	_mutex.lock()
	call.result = result if result else Result.failure("The addon failed. Please report its log.")
	_starting.erase(call.get_instance_id())
	_count(lane, -1)
	# The main thread must drop the last reference, since the call's signal leads to nodes.
	call = null
	_mutex.unlock()
	return true


func _count(lane: Lane, change: int) -> void:
	lane.running += change
	_idle -= change
	_busy += change if lane.width else 0


func _may_start(lane: Lane) -> bool:
	if lane.waiting.is_empty() or lane.width == 0:
		return not lane.waiting.is_empty()
	return lane.running < lane.width and _busy < (MOST_BUSY_TO_SHARE if lane.running else MOST_BUSY)
