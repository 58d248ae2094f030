@tool
extends RefCounted
## Tells when a training's loss has blown up, and what the model then goes back to.
##
## kpcore/nn/training.py does the same.

const ModelFile := preload("../../files/model_file.gd")
## A loss of so many times the first step's has diverged, even if it is finite.
const BLOW_UP := 1e4
## After so many steps, what a training has learned is worth keeping should it diverge later.
const TRUSTED_STEPS := 1000

## At first, the model as training found it.
var file: ModelFile

var _guess_loss := 1.0
var _first_loss := INF
var _candidate: ModelFile


## Forgets the first loss. [param guess_loss] is about that of a model that knows nothing.
func begin_anew(guess_loss: float) -> void:
	_guess_loss = guess_loss
	_first_loss = INF


func note_loss(loss: float) -> void:
	_first_loss = loss if _first_loss == INF else _first_loss


func is_vast(loss: float) -> bool:
	return loss > BLOW_UP * maxf(_guess_loss, _first_loss)


## Weights are trusted only once training has gone on well from them.
func note_weights(latest: ModelFile, steps: int, loss: float) -> void:
	var is_sound := steps >= TRUSTED_STEPS and loss < _first_loss
	file = _candidate if is_sound and _candidate else file
	_candidate = latest if is_sound else null
