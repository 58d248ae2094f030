@tool
@abstract
extends RefCounted
## Where plans run. It knows ports and programs, and nothing of learning. Any thread may use it.
##
## Every call blocks.

const Architecture := preload("../files/architecture.gd")
const Request := preload("request.gd")
const Result := preload("../values/result.gd")
const NO_RENDERER := (
	"Godot has no RenderingDevice here: it runs headless, on the web or with the Compatibility "
	+ "renderer."
)

## Gives a Session.
@abstract func open_session(request: Request) -> Result

## Gives a Predictor.
@abstract func open_predictor(request: Request) -> Result

## Gives the bytes of an untrained model, from a network's layers or a policy's spaces.
@abstract func first_model(design: Dictionary) -> Result

## Gives a [Dictionary] with the [code]graph[/code] that standardises this one's input first, and
## the shapes of the [code]tensors[/code] that it adds.
@abstract func normalized(architecture: Architecture) -> Result
