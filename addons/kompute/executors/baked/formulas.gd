@tool
extends RefCounted
## Lengths that follow from a call's free lengths, as kpcore/graph/lengths.py writes them.
##
## A formula is a number, or [code]{"sum": terms}[/code]. A term is a number and then what it
## multiplies: the name of a free length, or a formula and the number to divide that by.

const Json := preload("../../files/json.gd")
const WHOLE := [-(1 << 40), 1 << 40]


## Whether parsed JSON is a formula that needs only these names.
static func is_sound(formula: Variant, names: Array) -> bool:
	if not Json.fits(formula, {"sum": [TYPE_ARRAY]}):
		return Json.fits(formula, WHOLE)
	for term: Array in formula.sum:
		if term.is_empty() or not Json.fits(term[0], WHOLE):
			return false
		for factor: Variant in term.slice(1):
			var divides: bool = factor is Array and factor.size() == 2
			divides = divides and Json.fits(factor[1], [1, 1 << 30]) and is_sound(factor[0], names)
			if not (divides or (factor is String and factor in names)):
				return false
	return true


## The free length that a formula is by itself, or nothing.
static func name_of(formula: Variant) -> String:
	if not Json.fits(formula, {"sum": [TYPE_ARRAY]}) or formula.sum.size() != 1:
		return ""
	var term: Array = formula.sum[0]
	var is_alone: bool = term.size() == 2 and is_same(term[0], 1.0) and term[1] is String
	return term[1] if is_alone else ""


static func value_of(formula: Variant, lengths: Dictionary) -> int:
	if formula is not Dictionary:
		return int(formula)
	var total := 0
	for term: Array in formula.sum:
		var product := int(term[0])
		for factor: Variant in term.slice(1):
			if factor is String:
				product *= lengths[factor]
			else:
				product *= floori(value_of(factor[0], lengths) / float(factor[1]))
		total += product
	return total


static func shape_of(formulas: Array, lengths: Dictionary) -> Array:
	return formulas.map(value_of.bind(lengths))


## A copy of parsed JSON, with a number in the place of each formula.
static func filled_in(json: Variant, lengths: Dictionary) -> Variant:
	if json is Array:
		return json.map(filled_in.bind(lengths))
	if json is not Dictionary:
		return json
	if "sum" in json and is_sound(json, lengths.keys()):
		return float(value_of(json, lengths))
	var copy := {}
	for key: String in json:
		copy[key] = filled_in(json[key], lengths)
	return copy


## A shape as a message gives it, with -1 for a length that is free.
static func declared(formulas: Array) -> Array:
	return formulas.map(func(own: Variant) -> int: return -1 if own is Dictionary else int(own))
