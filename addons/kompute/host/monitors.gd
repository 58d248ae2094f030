@tool
extends RefCounted
## One node's graphs in the debugger's Monitors tab. They go when this is freed.

var _node: Node
# It owns this.
var _host: WeakRef
var _ids := PackedStringArray()
var _steps := 0
var _counted_at := Time.get_ticks_usec()


func _init(node: Node, host: RefCounted) -> void:
	_node = node
	_host = weakref(host)
	_steps = host.steps()
	var group := "Kompute %s" % node.name
	if Performance.has_custom_monitor(group + "/Loss"):
		group += " %d" % node.get_instance_id()
	var readers := {"GPU time (ms)": _gpu_time, "Loss": _loss, "Steps a second": _rate}
	for measure: String in readers:
		_ids.append("%s/%s" % [group, measure])
		Performance.add_custom_monitor(_ids[-1], readers[measure])


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		for id in _ids:
			Performance.remove_custom_monitor(id)


func _gpu_time() -> float:
	return _node.get_device_time_ms() if _node.is_training() else 0.0


# The debugger draws nothing below zero, where PPO's loss can be.
func _loss() -> float:
	var loss: float = _host.get_ref().report().loss
	return maxf(loss, 0.0) if is_finite(loss) else 0.0


func _rate() -> float:
	var now := Time.get_ticks_usec()
	var rate := maxi(_host.get_ref().steps() - _steps, 0) * 1e6 / maxi(now - _counted_at, 1)
	_steps = _host.get_ref().steps()
	_counted_at = now
	return rate
