extends RefCounted
## Scripts that probing.py has changed call this before each statement.

static var statements := 0
static var hook := Callable()


static func reach():
	statements += 1
	if hook:
		hook.call()
