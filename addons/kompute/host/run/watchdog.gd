@tool
extends RefCounted
## Notices a run that would go on for ever, or to its last step, without learning anything.

const Experience := preload("../brain/experience.gd")
## With no window, a run gives up after so long without a decision, in both real and game time.
const PATIENCE_MS := 5000
const PATIENCE_TICKS := 3600
## It also does when the steps that should have filled so many rollouts have filled none.
const PATIENCE_ROLLOUTS := 8
const NO_DECISIONS := (
	"The brain makes no decisions. It needs agents and a game that is not paused. If its "
	+ "decision_interval is 0, the game must call decide() without waiting for a player."
)
const NO_ROLLOUTS := (
	"None of the agents' decisions can be learned from. See the errors above. A camera sensor "
	+ "needs a window, which `kpcore godot train` opens with --window."
)

var _decided_ms := Time.get_ticks_msec()
var _decided_in_tick := Engine.get_physics_frames()


func note_decision() -> void:
	_decided_ms = Time.get_ticks_msec()
	_decided_in_tick = Engine.get_physics_frames()


## In a window someone may have paused the game, and can see that nothing happens.
func has_waited_too_long() -> bool:
	return (
		Time.get_ticks_msec() - _decided_ms > PATIENCE_MS
		and Engine.get_physics_frames() - _decided_in_tick > PATIENCE_TICKS
		and DisplayServer.get_name() == "headless"
	)


static func expects_a_rollout(steps: int, rollout: int, agents: int) -> bool:
	return steps > PATIENCE_ROLLOUTS * maxi(rollout, Experience.SHORTEST_STRETCH * agents)
