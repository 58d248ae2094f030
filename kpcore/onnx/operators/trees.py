"""Decision trees and their ensembles. A row goes down all trees at once, a level at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.onnx.operators.limits import require_count, require_size
from kpcore.onnx.operators.table import call
from kpcore.onnx.operators.tabular import Transform, as_rows, converts_ml, likeliest, transformed
from kpcore.onnx.operators.tensor import BOOL, EXACT, FLOAT, Tensor, join, known, op

MODES = {
    "BRANCH_LEQ": (True, True, False, False),
    "BRANCH_LT": (True, False, False, False),
    "BRANCH_GTE": (False, True, True, False),
    "BRANCH_GT": (False, False, True, False),
    "BRANCH_EQ": (False, True, False, False),
    "BRANCH_NEQ": (True, False, True, True),
    "LEAF": (False, False, False, False),
}
"""Whether a node's test holds for a feature below its threshold, at it, above it, and NaN.

A model file stores a mode as its place here.
"""
LEAF = list(MODES).index("LEAF")
DEEPEST = 1024


@dataclass(frozen=True)
class _Forest:
    """All the trees' nodes, numbered through with the leaves first."""

    features: Array
    thresholds: Array
    following: Array
    """The next node in each of the four cases of `MODES`. A leaf leads to itself."""
    roots: Array
    depth: int
    values: Array
    """What each leaf adds to each output."""

    def total(self, x: Tensor) -> Tensor:
        """The sum over the trees, for each row."""
        if self.features.min() < 0 or self.features.max() >= x.shape[1]:
            last = self.features.max() if self.features.min() >= 0 else self.features.min()
            raise InputError(f"It tests feature {last}, but a row has {x.shape[1]}.")
        trees, width = len(self.roots), self.values.shape[1]
        votes = op("gather", known(_as_votes(self.values, trees), FLOAT), self._leaves(x))
        return op("quotient", votes.sum(1).reshape(x.shape[0], width), trees)

    def _leaves(self, x: Tensor) -> Tensor:
        rows, trees = x.shape[0], len(self.roots)
        used, features = np.unique(self.features, return_inverse=True)
        x = call("Gather", x, known(used), axis=1).reshape(rows, 1, len(used))
        table = known(np.column_stack([features, self.thresholds, self.following]), FLOAT)
        nodes = known(self.roots[None], FLOAT)
        for _ in range(max(self.depth, 1)):
            entries = op("gather", table, nodes)
            feature, threshold, *nexts = (entries.slice(2, at, at + 1) for at in range(6))
            value = _picked(x, feature)
            is_missing = op("is_nan", value, dtype=BOOL)
            cases = value < threshold, value.equals(threshold), value > threshold, is_missing
            below, at, above, missing = map(op, ["mask"] * 4, nexts, cases)
            nodes = (below + at + above + missing).reshape(rows, trees)
        return nodes


def _picked(x: Tensor, feature: Tensor) -> Tensor:
    """The feature that each tree tests. Picking by comparison keeps the rows of a batch apart."""
    if feature.known:
        places = feature.setting.astype(np.intp)
        if x.known:
            require_size((x.shape[0], places.shape[1]))
            return known(np.take_along_axis(x.setting, places, 2))
        return call("Gather", x, known(places.ravel()), axis=2).transpose(0, 2, 1)
    return op("mask", x, feature.equals(np.arange(x.shape[2]))).sum(2)


def _as_votes(values: Array, trees: int) -> Array:
    """A forest's pure leaf holds 1 / trees. Whole votes add up exactly, so a tie stays a tie."""
    votes = values * trees
    is_whole = np.isclose(votes, np.rint(votes), rtol=2**-22, atol=0)
    return np.where(is_whole, np.rint(votes), votes)


def _forest(
    nodes: list[Tensor], missing: Tensor | None, leaves: list[Tensor], width: int
) -> _Forest:
    trees, ids, modes, features, thresholds, if_true, if_false = _columns(nodes, "nodes")
    tracks = _columns([nodes[0], missing], "nodes")[1] != 0 if missing else np.zeros(len(ids), bool)
    require_count(len(ids), "nodes in its trees", EXACT)
    if not np.isin(modes, range(len(MODES))).all() or np.isnan(thresholds[modes != LEAF]).any():
        raise InputError("A node of its trees has an unknown test, or a threshold that is NaN.")
    order = np.argsort(modes != LEAF, kind="stable")
    count, numbering = int((modes == LEAF).sum()), _Numbering(trees[order], ids[order])
    branches = order[count:]
    children = np.tile(np.arange(len(ids))[:, None], 2)
    for side, wanted in enumerate((if_false, if_true)):
        children[count:, side] = numbering.of(trees[branches], wanted[branches])
    holds = np.array(list(MODES.values()))[modes[order]]
    holds[:, 3] |= tracks[order]
    # A tree begins with its root.
    firsts = np.unique(trees, return_index=True)[1]

    leaf_trees, leaf_ids, outputs, weights = _columns(leaves, "leaves")
    places = numbering.of(leaf_trees, leaf_ids)
    if outputs.min() < 0 or outputs.max() >= width or places.max() >= count:
        raise InputError(f"A weight is not at a leaf, or is not for one of its {width} outputs.")
    require_size((count, width), "The table of its leaves")
    np.add.at(values := np.zeros((count, width)), (places, outputs), weights)
    return _Forest(
        np.concatenate([np.resize(features[branches], count), features[branches]]),
        np.concatenate([np.zeros(count), thresholds[branches]]),
        np.take_along_axis(children, holds.astype(np.intp), 1),
        numbering.of(trees[firsts], ids[firsts]),
        _depth(children, count),
        values,
    )


def _columns(tables: list[Tensor], what: str) -> list[Array]:
    if any(table.shape != (tables[0].size,) for table in tables):
        raise InputError(f"The lists that describe its {what} are not equally long.")
    return [table.setting for table in tables]


class _Numbering:
    """Finds a node's place from its tree's number and its own."""

    def __init__(self, trees: Array, ids: Array) -> None:
        keys = self._keys(trees, ids)
        self._sorted, self._places = np.unique(keys, return_index=True)
        if len(self._sorted) < len(keys):
            raise InputError("Two nodes of one of its trees have the same number.")

    def of(self, trees: Array, ids: Array) -> Array:
        keys = self._keys(trees, ids)
        found = np.minimum(np.searchsorted(self._sorted, keys), len(self._sorted) - 1)
        if (lost := self._sorted[found] != keys).any():
            raise InputError(f"Its tree {trees[lost][0]} has no node {ids[lost][0]}.")
        return np.asarray(self._places[found])

    @staticmethod
    def _keys(trees: Array, ids: Array) -> Array:
        for numbers in (trees, ids):
            if numbers.dtype.kind != "i" or ((numbers < 0) | (numbers > EXACT)).any():
                raise InputError(f"Its trees and their nodes must be numbered from 0 to {EXACT:,}.")
        return np.asarray(trees.astype(np.int64) << 24 | ids)


def _depth(children: Array, leaves: int) -> int:
    """The longest way down. A node is taken once all that lead to it are, which no cycle allows."""
    parents = np.bincount(children[leaves:].ravel(), minlength=len(children))
    level, depth = np.flatnonzero(parents == 0), 0
    while len(branches := level[level >= leaves]):
        require_count(depth := depth + 1, "levels in a tree", DEEPEST)
        below, counts = np.unique(children[branches], return_counts=True)
        parents[below] -= counts
        level = below[parents[below] == 0]
    if parents.any():
        raise InputError("One of its trees has a cycle.")
    return depth


@converts_ml("TreeEnsembleRegressor")
def _regressor(
    x: Tensor,
    /,
    *,
    nodes_treeids: Tensor,
    nodes_nodeids: Tensor,
    nodes_modes: Tensor,
    nodes_featureids: Tensor,
    nodes_values: Tensor,
    nodes_truenodeids: Tensor,
    nodes_falsenodeids: Tensor,
    target_treeids: Tensor,
    target_nodeids: Tensor,
    target_ids: Tensor,
    target_weights: Tensor,
    n_targets: int,
    nodes_missing_value_tracks_true: Tensor | None = None,
    base_values: Tensor | None = None,
    aggregate_function: Literal["SUM", "AVERAGE"] = "SUM",
    post_transform: Literal["NONE"] = "NONE",
) -> Tensor:
    tests = [nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids, nodes_values]
    nodes = [*tests, nodes_truenodeids, nodes_falsenodeids]
    leaves = [target_treeids, target_nodeids, target_ids, target_weights]
    forest = _forest(nodes, nodes_missing_value_tracks_true, leaves, n_targets)
    y = forest.total(as_rows(x))
    y = y / len(forest.roots) if aggregate_function == "AVERAGE" else y
    return y + base_values if base_values else y


@converts_ml("TreeEnsembleClassifier")
def _classifier(
    x: Tensor,
    /,
    *,
    nodes_treeids: Tensor,
    nodes_nodeids: Tensor,
    nodes_modes: Tensor,
    nodes_featureids: Tensor,
    nodes_values: Tensor,
    nodes_truenodeids: Tensor,
    nodes_falsenodeids: Tensor,
    class_treeids: Tensor,
    class_nodeids: Tensor,
    class_ids: Tensor,
    class_weights: Tensor,
    classlabels_int64s: Tensor,
    nodes_missing_value_tracks_true: Tensor | None = None,
    base_values: Tensor | None = None,
    post_transform: Transform = "NONE",
) -> list[Tensor]:
    tests = [nodes_treeids, nodes_nodeids, nodes_modes, nodes_featureids, nodes_values]
    nodes, count = [*tests, nodes_truenodeids, nodes_falsenodeids], classlabels_int64s.size
    # With two classes, the leaves may hold one score, which is the second's whatever its id.
    is_lone = count == 2 and len(np.unique(class_ids.setting)) == 1
    leaves = [class_treeids, class_nodeids, class_ids * 0 if is_lone else class_ids, class_weights]
    forest = _forest(nodes, nodes_missing_value_tracks_true, leaves, 1 if is_lone else count)
    scores = forest.total(as_rows(x))
    if base_values:
        scores = scores + (base_values.slice(0, -1, 2) if is_lone else base_values)
    if is_lone:
        is_share = post_transform == "NONE" and class_weights.setting.min() >= 0
        scores = join([1 - scores if is_share else -scores, scores], 1)
    return [likeliest(classlabels_int64s, scores), transformed(scores, post_transform)]
