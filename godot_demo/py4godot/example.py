"""A py4godot script that trains with kpcore directly, and then through the addon's node."""

from py4godot.classes import gdclass
from py4godot.classes.core import Callable, PackedFloat32Array, PackedInt32Array
from py4godot.classes.Node import Node

import kpcore

ROWS = [[0.0, 0.0], [0.0, 1.0], [4.0, 4.0], [5.0, 4.0]]
LABELS = [0, 0, 1, 1]
QUESTIONS = [[0.5, 0.5], [4.5, 4.5]]


def packed(kind, values):
    """A packed array for `call`, which takes no Python lists."""
    array = kind.from_list(values)
    # py4godot would otherwise free it twice, which crashes an exported game.
    array.shouldBeDeleted = False
    return array


def packed_rows(rows):
    return packed(PackedFloat32Array, [value for row in rows for value in row])


@gdclass
class example(Node):  # py4godot wants the class to be named after the file.
    def _ready(self):
        own = kpcore.LogisticRegression().fit(ROWS, LABELS)
        print(f"kpcore predicts {own.predict(QUESTIONS).tolist()}")

        model = self.get_node("Model")
        model.connect("finished", Callable.new2(self, "on_finished"))
        model.call("train", packed_rows(ROWS), packed(PackedInt32Array, LABELS))

    def on_finished(self, ok):
        if ok:
            model = self.get_node("Model")
            labels = model.call("predict", packed_rows(QUESTIONS))
            # `to_list` crashes on an empty array, which is what a failed prediction returns.
            print(f"the node predicts {labels.to_list() if labels.size() else []}")
            print(f"the node trained on {model.call('get_device_used')}")
        self.get_tree().quit(0 if ok else 1)
