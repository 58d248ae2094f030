@tool
@abstract
extends RefCounted
## A node's [KomputeModel] as the workers see it, with its latest weights. Any thread may use it.
##
## It reads the model's file, or makes its first weights, when that is first needed.

const Model := preload("../nodes/model.gd")
const ModelFile := preload("../files/model_file.gd")
const Placement := preload("../executors/placement.gd")
const Predictor := preload("../executors/predictor.gd")
const Query := preload("../executors/query.gd")
const Request := preload("../executors/request.gd")
const Result := preload("../values/result.gd")

var placement: Placement

var _kinds: Array
# Why there can be no model. Otherwise there is either the content of a file, or a design.
var _problem: String
var _content: PackedByteArray
var _design: Dictionary
var _opening := Mutex.new()
# The mutex guards what follows it.
var _mutex := Mutex.new()
var _file: ModelFile
var _has_news := false


## [param recipe] is the node's recipe.gd, and [param settings] has its properties.
func _init(where: Placement, recipe: Script, settings: Variant, model: Model) -> void:
	placement = where
	_kinds = recipe.KINDS
	if model:
		model._mutex.lock()
	_problem = recipe.problem(settings, model)
	_content = model.content if model else PackedByteArray()
	_design = {} if _problem or _content else recipe.design(settings, model)
	if model:
		model._mutex.unlock()


## Fails unless the model suits the node, and then readies it for a first prediction.
@abstract func prepare(settings: Dictionary) -> Result


## Fails unless the model suits the node.
func check(settings: Dictionary) -> Result:
	var opened := open(settings.device)
	return opened if opened.failed else placement.check(request_for(opened.value, settings))


## Gives the latest ModelFile.
func open(device: String) -> Result:
	var file := latest()
	if file or _problem:
		return Result.of(file) if file else Result.failure(_problem)
	_opening.lock()
	var opened := Result.of(latest()) if latest() else _read(device)
	_opening.unlock()
	return opened


## It is null until the model has been opened.
func latest() -> ModelFile:
	_mutex.lock()
	var file := _file
	_mutex.unlock()
	return file


func publish(file: ModelFile) -> void:
	_mutex.lock()
	_file = file
	_has_news = true
	_mutex.unlock()


## The latest file if it has been published since the last call, and otherwise null.
func take_news() -> ModelFile:
	_mutex.lock()
	var file := _file if _has_news else null
	_has_news = false
	_mutex.unlock()
	return file


## Gives the bytes of a file with the latest weights.
func content(device: String) -> Result:
	if _content and not latest():
		return Result.of(_content)
	var opened := open(device)
	return opened if opened.failed else Result.of(opened.value.to_content())


static func request_for(file: ModelFile, settings: Dictionary, plan := "predict") -> Request:
	var request := Request.prediction(file.architecture, plan)
	request.device = settings.device
	request.precision = settings.get("precision", request.precision)
	return request


func _read(device: String) -> Result:
	var bytes := Result.of(_content)
	if _content.is_empty():
		var chosen := placement.choose(device)
		bytes = chosen if chosen.failed else chosen.value.first_model(_design)
	var opened := bytes if bytes.failed else ModelFile.from_content(bytes.value, _kinds)
	_mutex.lock()
	_file = opened.value
	_mutex.unlock()
	return opened
