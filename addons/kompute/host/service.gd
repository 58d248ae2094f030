@tool
extends RefCounted
## What all Kompute nodes share: the executors and the worker threads.
##
## Once a frame the main thread collects what the workers have done, and so never waits for them.

const Call := preload("call.gd")
const Executors := preload("../executors/executors.gd")
const Result := preload("../values/result.gd")
const Training := preload("training.gd")
const Workers := preload("workers.gd")
const POLL_USEC := 100
## A wait that lasts so long lets the window answer the system.
const LONGEST_SILENCE_MS := 250

static var _making := Mutex.new()

var executors := Executors.new()
var workers := Workers.new(_give_way.bind(executors.interpreter))

var _training_lane := Workers.Lane.new(0)
var _chores := Workers.Lane.new(1)
# Those whose end has not been announced. Only the main thread uses it.
var _trainings: Array[Training] = []


func _init(tree: SceneTree) -> void:
	if Thread.is_main_thread():
		_join(tree)
	else:
		_join.call_deferred(tree)


## The service of the running game, made on first use. Any thread may ask for it.
static func shared() -> RefCounted:
	var tree := Engine.get_main_loop() as SceneTree
	_making.lock()
	if not tree.has_meta(&"_kompute_service"):
		tree.set_meta(&"_kompute_service", new(tree))
	var service: RefCounted = tree.get_meta(&"_kompute_service")
	_making.unlock()
	return service


## Gives a training a thread of its own.
func begin(training: Training) -> void:
	_trainings.append(training)
	_start(_training_lane, training.run)


## Holds the main thread until [param is_done] returns true, and gives a training all of its
## device's time meanwhile.
func wait_for(training: Training, is_done: Callable) -> void:
	var was_awaited := training.pace.is_awaited
	training.pace.is_awaited = true
	executors.gpu.reconsider()
	executors.cpu.reconsider()
	var answered := Time.get_ticks_msec()
	while not is_done.call():
		workers.start_more()
		OS.delay_usec(POLL_USEC)
		if Time.get_ticks_msec() - answered > LONGEST_SILENCE_MS and Thread.is_main_thread():
			DisplayServer.force_process_and_drop_events()
			answered = Time.get_ticks_msec()
	training.pace.is_awaited = was_awaited


## Has a worker drop these references, since freeing large weights takes milliseconds.
func dispose(objects: Array) -> void:
	_start(_chores, _drop.bind(objects))


func _start(lane: Workers.Lane, work: Callable) -> void:
	var call := Call.new()
	call.set_work(work)
	workers.submit(lane, call)


func _join(tree: SceneTree) -> void:
	# A node whose calls were still waiting makes its host as it is freed, which may be at quit.
	if not (tree.root and tree.root.is_inside_tree()):
		_stop()
		return
	tree.process_frame.connect(_on_frame)
	tree.root.tree_exiting.connect(_stop)


func _on_frame() -> void:
	executors.tick()
	if executors.interpreter.has_garbage() and _chores.unanswered.is_empty():
		_start(_chores, executors.interpreter.collect)
	if workers.is_idle() and _trainings.is_empty():
		return
	var ended := workers.take_ended()
	for training: Training in _trainings.duplicate():
		if training.deliver():
			_trainings.erase(training)
	for call in ended:
		call.deliver()


func _stop() -> void:
	for training in _trainings:
		training.cancel()
	executors.interrupt()
	workers.stop()
	_trainings.clear()
	executors.close()


static func _drop(objects: Array) -> Result:
	objects.clear()
	return Result.of()


static func _give_way(interpreter: Executors.Interpreter) -> bool:
	return interpreter.is_ready and not interpreter.request("objects.give_way", []).failed
