@tool
extends RefCounted
## The latest of what players did, kept for imitation. Any thread may use it.

## The most that it keeps.
var capacity: int

# The mutex guards what follows it. Examples are oldest first, and some beyond the capacity may
# linger, since dropping them one by one would be slow.
var _mutex := Mutex.new()
var _news := Semaphore.new()
var _rows := PackedFloat32Array()
# How much later the next example of each one's episode comes, or 0.
var _gaps := PackedFloat32Array()
# The index of the last example of each episode.
var _latest: Dictionary[int, int] = {}


## Has a semaphore posted when the first example comes.
func announce_to(news: Semaphore) -> void:
	_mutex.lock()
	_news = news
	_mutex.unlock()


## Keeps a stored observation and the action that a player took on it. [param episode] is a number
## that no other episode has.
@warning_ignore("integer_division")
func add(episode: int, example: PackedFloat32Array) -> void:
	_mutex.lock()
	if _gaps.size() > capacity + capacity / 4:
		_drop_oldest()
	if episode in _latest:
		_gaps[_latest[episode]] = _gaps.size() - _latest[episode]
	_latest[episode] = _gaps.size()
	_gaps.append(0.0)
	_rows.append_array(example)
	if _gaps.size() == 1:
		_news.post()
	_mutex.unlock()


## The latest examples, at most [param most], by the plan's ports. It is empty if there are none.
@warning_ignore("integer_division")
func ports(most: int) -> Dictionary:
	_mutex.lock()
	var count := mini(_gaps.size(), most)
	var given := {}
	if count:
		var width := _rows.size() / _gaps.size()
		given = {
			"examples": _rows.slice(-count * width), "gaps": _gaps.slice(-count), "count": count
		}
	_mutex.unlock()
	return given


@warning_ignore("integer_division")
func _drop_oldest() -> void:
	var dropped := _gaps.size() - capacity
	_rows = _rows.slice(dropped * (_rows.size() / _gaps.size()))
	_gaps = _gaps.slice(dropped)
	for episode: int in _latest.keys():
		_latest[episode] -= dropped
		if _latest[episode] < 0:
			_latest.erase(episode)
