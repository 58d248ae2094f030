"""A short run of the benchmark's self-play. A flat board spares it the cost of convolutions."""

from benchmarks import game_self_play, godot_runs


def test_connect_four_is_learned_without_an_illegal_move(editor, tmp_path):
    godot_runs.make_project(tmp_path)
    game_self_play.add_game(tmp_path)
    brain = {"observations": ["board[84]"], "epochs": 4, "discount": 0.8}
    settings = {"brain": brain, "steps": 30_000, "games": 400, "boards": 256, "random_moves": 8}
    found = godot_runs.play_script(editor, tmp_path, "self_play", settings)
    assert found["illegal_moves"] == 0
    assert found["random"] > 0.85
    assert found["rating"] > 1250
    # The look-ahead player must be the harder one by far.
    assert 0 < found["look_ahead"] < found["random"] - 0.3
