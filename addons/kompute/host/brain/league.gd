@tool
extends RefCounted
## The past versions that a policy meets in self-play, and its Elo rating against them.

const ModelFile := preload("../../files/model_file.gd")
const FIRST_RATING := 1200.0
## The most that one game moves the rating. Games are many, so it is small.
const RATING_STEP := 4.0
const POOL_SIZE := 16
const UPDATES_APART := 4
## The share of updates after which the opponent is the latest version, rather than a past one.
const LATEST_SHARE := 0.5


class Version:
	var file: ModelFile
	var rating: float

	func _init(weights: ModelFile, elo: float) -> void:
		file = weights
		rating = elo


var rating := FIRST_RATING

var _pool: Array[Version] = []
var _opponent: Version
var _latest: ModelFile
var _updates := 0
var _random := RandomNumberGenerator.new()


func _init(seed: int) -> void:
	_random.seed = seed


## The weights that play the other teams. They change whenever the learner's do.
func opponent_of(latest: ModelFile) -> ModelFile:
	if latest != _latest:
		_latest = latest
		var newest := Version.new(latest, rating)
		if _updates % UPDATES_APART == 0:
			_pool.append(newest)
		# Dropping one by chance, and not the oldest, keeps some from long ago.
		if _pool.size() > POOL_SIZE:
			_pool.remove_at(_random.randi() % POOL_SIZE)
		_updates += 1
		var past := _pool[_random.randi() % _pool.size()]
		_opponent = newest if _random.randf() < LATEST_SHARE else past
	return _opponent.file


## Counts a game of the learner's. The sign of its last reward says whether it won or lost.
func note_game(last_reward: float) -> void:
	if _opponent and _opponent.file != _latest and is_finite(last_reward):
		var expected := 1.0 / (1.0 + 10.0 ** ((_opponent.rating - rating) / 400.0))
		rating += RATING_STEP * (0.5 + 0.5 * signf(last_reward) - expected)
