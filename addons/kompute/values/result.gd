@tool
extends RefCounted
## What a call gave, or why it failed.

const Result := preload("result.gd")

var value: Variant
## The cause of a failure and its cure, in sentences.
var error := ""
var code := OK
var failed := false


static func of(given: Variant = null) -> Result:
	var result := Result.new()
	result.value = given
	return result


static func failure(message: String, kind := FAILED) -> Result:
	var result := Result.new()
	result.error = message
	result.code = kind
	result.failed = true
	return result


## A failure with this message, or a success with no value if it is empty.
static func unless(problem: String) -> Result:
	return failure(problem) if problem else of()


## The same failure, after a sentence that says what was being done.
func prefixed(context: String) -> Result:
	return failure("%s %s" % [context, error], code)
