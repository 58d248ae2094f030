extends "game_part.gd"
## A brain learns the demo's Connect Four in a KomputeTrainingRun, and then meets two fixed players.

const Board := preload("connect_four/board.gd")
const Table := preload("connect_four/table.gd")

var _illegal_moves := 0


func _measure(settings: Dictionary) -> Dictionary:
	var began := Time.get_ticks_usec()
	var brain := _add_brain(settings.brain)
	brain.self_play = true
	var run: Node = load(ADDON + "nodes/training_run.gd").new()
	run.brain = brain
	run.steps = settings.steps
	run.model_path = "res://connect_four.kpmodel"
	run.resume = false
	add_child(run)
	_train(run, settings)
	var readings := {"seconds": _since(began) / 1000.0, "steps": run.get_steps_done()}
	readings.merge({"rating": brain.get_rating(), "device": brain.get_device_reason()})
	readings.merge(_examine(run.get_model_path(), settings))
	return readings.merged({"illegal_moves": _illegal_moves})


func _train(run: Node, settings: Dictionary) -> void:
	var tables := _add_tables(run.brain, settings.boards)
	for table in tables:
		table.ended.connect(table.begin_game.bind(int(settings.random_moves)))
	run.start()
	while run.is_running():
		run.brain.decide(tables.map(func(table: Table) -> Node: return table.mover()))


# A new brain plays the saved model, at its default temperature of 0.
func _examine(model_path: String, settings: Dictionary) -> Dictionary:
	var brain := _add_brain(settings.brain)
	brain.mode = "play"
	brain.load_model(model_path)
	seed(brain.seed)
	var tables := _add_tables(brain, settings.games)
	var wins := {"random": _wins(brain, tables, _any_move)}
	wins.look_ahead = _wins(brain, tables, _look_ahead_move)
	brain.free()
	return wins


# The share of games that the brain wins as side 0, with one game at each table.
func _wins(brain: Node, tables: Array[Table], rival_move: Callable) -> float:
	var playing: Array = tables
	while playing:
		for table: Table in playing:
			if table.board.turn == 1:
				table.play(rival_move.call(table.board))
		playing = playing.filter(_is_playing)
		if playing and not brain.decide(playing.map(func(own: Table) -> Node: return own.mover())):
			break
		# An illegal move loses, or the same would be tried for ever.
		playing = playing.filter(func(own: Table) -> bool: return own.board.turn == 1)
		playing = playing.filter(_is_playing)
	var wins := 0
	for table in tables:
		wins += int(table.board.winner == 0)
		table.begin_game()
	return wins / float(tables.size())


func _any_move(board: Board) -> int:
	return board.random_column()


# It wins if it can, or else stops the other side from winning with its next move.
func _look_ahead_move(board: Board) -> int:
	for side: int in [board.turn, 1 - board.turn]:
		for column in Board.COLUMNS:
			if board.would_win(side, column):
				return column
	return _any_move(board)


func _add_brain(properties: Dictionary) -> Node:
	var brain := _add_node("brain")
	brain.observations = ["board[2, 6, 7]"]
	brain.actions = ["column: 7 choices"]
	brain.decision_interval = 0
	for property: String in properties:
		brain.set(property, properties[property])
	return brain


# Each side begins at half of them.
func _add_tables(brain: Node, count: int) -> Array[Table]:
	var tables: Array[Table] = []
	for index in count:
		var table := Table.new(index % 2)
		table.refused.connect(func() -> void: _illegal_moves += 1)
		brain.add_child(table)
		tables.append(table)
	return tables


static func _is_playing(table: Table) -> bool:
	return not table.board.is_over()
