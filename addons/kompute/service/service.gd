@tool
extends RefCounted
## The one worker thread that all Kompute nodes share.
##
## The worker takes jobs in turn, a slice at a time. Once a frame the main thread wakes it and
## collects its replies, and so never waits for Python or the GPU.

const Backends := preload("backends.gd")
const Home := preload("home.gd")
const Job := preload("job.gd")
const Reply := preload("reply.gd")

static var _making := Mutex.new()

var backends := Backends.new()

var _worker := Thread.new()
var _wake := Semaphore.new()

# The mutex guards what follows it.
var _mutex := Mutex.new()
var _open_jobs := 0
var _last_handle := 0
var _inbox: Array[Job] = []
# Only a job's latest reply is kept, so a slow frame does not cause a flood of signals.
var _outbox: Dictionary[Job, Reply] = {}
var _frame := 0
var _is_stopping := false


func _init(tree: SceneTree) -> void:
	tree.process_frame.connect(_on_frame)
	if Thread.is_main_thread():
		_stop_with(tree)
	else:
		_stop_with.call_deferred(tree)


## The service of the running game, made on first use. Any thread may ask for it.
static func shared() -> RefCounted:
	var tree := Engine.get_main_loop() as SceneTree
	_making.lock()
	if not tree.has_meta(&"_kompute_service"):
		tree.set_meta(&"_kompute_service", new(tree))
	var service: RefCounted = tree.get_meta(&"_kompute_service")
	_making.unlock()
	return service


## A place in which a back end can keep an object.
func new_home() -> Home:
	_mutex.lock()
	_last_handle += 1
	var handle := _last_handle
	_mutex.unlock()
	return Home.new(backends, handle)


## Frees a home's object, after the jobs that were submitted before.
func release(home: Home) -> void:
	submit(Job.new(home, "release", []))


func submit(job: Job) -> void:
	_mutex.lock()
	if not _is_stopping:
		if not _worker.is_started():
			_worker.start(_work)
		_open_jobs += 1
		_inbox.append(job)
	_mutex.unlock()
	_wake.post()


func _on_frame() -> void:
	backends.tick()
	if _open_jobs == 0:
		return
	_mutex.lock()
	var replies := _outbox
	_outbox = {}
	_frame += 1
	for job in replies:
		_open_jobs -= int(replies[job].is_final())
	_mutex.unlock()
	for job in replies:
		job.deliver(replies[job])
	_wake.post()


func _stop_with(tree: SceneTree) -> void:
	tree.root.tree_exiting.connect(_stop)


func _stop() -> void:
	_mutex.lock()
	_is_stopping = true
	_mutex.unlock()
	if _worker.is_started():
		backends.abandon_start()
		_wake.post()
		_worker.wait_to_finish()
	_inbox.clear()
	_outbox.clear()
	backends.close()


func _work() -> void:
	var jobs: Array[Job] = []
	while true:
		_mutex.lock()
		jobs.append_array(_inbox)
		_inbox.clear()
		var frame := _frame
		var is_stopping := _is_stopping
		_mutex.unlock()
		if is_stopping:
			break
		var due := jobs.find_custom(_is_due.bind(frame))
		if due < 0:
			_wake.wait()
			continue
		var job: Job = jobs.pop_at(due)
		var reply := _run_slice(job)
		if not reply.is_final():
			job.next_frame = frame + int(reply.status == Reply.Status.MORE_NEXT_FRAME)
			jobs.append(job)
		# An empty report is not worth the main thread's time.
		if reply.is_final() or reply.value:
			_mutex.lock()
			_outbox[job] = reply
			_mutex.unlock()
	for job in jobs:
		_cancel(job)


func _run_slice(job: Job) -> Reply:
	if job.is_cancelled:
		_cancel(job)
		return Reply.new(Reply.Status.DONE, null)
	if job.operation.is_empty():
		return Reply.new(Reply.Status.DONE, job.arguments.pop_back().call())
	if job.is_started:
		return backends.proceed("resume", [job.controls], job.get_instance_id())
	job.is_started = true
	var reply := job.home.request(job.operation, job.arguments, job.get_instance_id())
	job.arguments = []
	return reply


func _cancel(job: Job) -> void:
	# Freeing a large snapshot takes a while, so it is done here and not with the job.
	job.arguments = []
	if job.is_started:
		backends.proceed("cancel", [], job.get_instance_id())


static func _is_due(job: Job, frame: int) -> bool:
	return job.is_cancelled or job.next_frame <= frame
