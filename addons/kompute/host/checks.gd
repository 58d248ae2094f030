@tool
extends RefCounted
## Checks of a node's settings. Each returns what is wrong, or nothing.


static func unless(holds: bool, name: String, value: Variant, wanted: String) -> String:
	return "" if holds else "%s is %s; use %s." % [name, value, wanted]


static func amount(name: String, value: float, zero_allowed := false) -> String:
	var holds := (value > 0.0 and value < 3e38) or (zero_allowed and value == 0.0)
	var wanted := "a finite number " + ("of 0 or more" if zero_allowed else "above 0")
	return unless(holds, name, value, wanted)


static func share(name: String, value: float) -> String:
	return unless(value >= 0.0 and value <= 1.0, name, value, "a number from 0 to 1")


static func count(name: String, value: int, least := 1, most := (1 << 31) - 1) -> String:
	var wanted := "a whole number from %d to %d" % [least, most]
	return unless(value >= least and value <= most, name, value, wanted)


static func choice(name: String, value: String, choices: Array) -> String:
	return unless(value in choices, name, '"%s"' % value, "one of %s" % [choices])


## The first of some problems that is not empty.
static func first(problems: Array[String]) -> String:
	for problem in problems:
		if problem:
			return problem
	return ""
