extends Node
## A board and its two players. The only reward is 1 for winning, and -1 for losing.

signal moved
## A move was against the rules, and has changed nothing.
signal refused
signal ended

const Board := preload("board.gd")
const Player := preload("player.gd")

var board: Board
var players: Array[Player] = []

var _first := 0


func _init(first := 0) -> void:
	for side in 2:
		var player := Player.new()
		player.team = side
		player.chose.connect(play)
		add_child(player)
		players.append(player)
	_first = first
	begin_game()


## The sides take it in turns to begin. A game may open with up to [param random_moves] by chance,
## which shows a learner positions that its own habits would never lead to.
func begin_game(random_moves := 0) -> void:
	board = Board.new(_first)
	for move in randi_range(0, random_moves):
		var column := board.random_column()
		if not board.would_win(board.turn, column):
			board.drop(column)
	_first = 1 - _first
	for player in players:
		player.board = board


func mover() -> Player:
	return players[board.turn]


func play(column: int) -> void:
	if not board.drop(column):
		refused.emit()
		return
	moved.emit()
	if board.is_over():
		for player in players:
			if board.winner != Board.NOBODY:
				player.add_reward(1.0 if player.team == board.winner else -1.0)
			player.end_episode()
		ended.emit()
