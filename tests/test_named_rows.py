"""Rows with named columns, and weights for classes and samples, on both learners."""

import numpy as np
import pandas as pd
import pytest
from support import reopened

import kpcore
from kpcore import nn
from kpcore.errors import InputError


class Network:
    """A network with the habits of the logistic regression."""

    def __init__(self, inputs=2, device="cpu", **options):
        self.model, self.options = nn.mlp([inputs, 32, 2], device=device), options

    def fit(self, rows, labels, epochs=60, **more):
        trainer = nn.Trainer(self.model, "cross_entropy", nn.Adam(0.01), **self.options)
        trainer.fit(rows, labels, epochs, **more)
        return self

    def predict_proba(self, rows):
        powers = np.exp(self.model.predict(rows).astype(float))
        return powers / powers.sum(axis=1, keepdims=True)


@pytest.fixture(params=[Network, kpcore.LogisticRegression])
def learner(request):
    return lambda **options: request.param(**{"device": "cpu"} | options)


def fights(count=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "distance": random.uniform(0, 1000, count),
            "weapon": random.choice(["bow", "sword", "staff"], count),
            "ally": np.where(random.random(count) < 0.3, np.nan, random.uniform(0, 50, count)),
            "position": random.uniform(0, 500, (count, 2)).tolist(),
        }
    )
    return frame, frame.distance + 500 * (frame.weapon == "bow") - 400 * frame.ally.isna() > 500


def accuracy(model, rows, labels):
    return (model.predict_proba(rows).argmax(axis=1) == labels).mean()


def reloaded(learner):
    if not isinstance(learner, Network):
        return reopened(learner)
    again = Network()
    again.model = reopened(learner.model)
    return again


def test_numbers_categories_and_gaps_are_learned_and_saved(learner, device):
    model = reloaded(learner(device=device).fit(*fights()))
    assert accuracy(model, *fights(seed=1)) > 0.95


def test_every_form_of_the_same_rows_gives_the_same_answers(learner):
    (frame, labels), model = fights(), learner()
    expected = model.fit(frame, labels).predict_proba(frame)
    forms = [
        frame[frame.columns[::-1]],
        frame.to_dict("list"),
        frame.to_dict(),
        frame.to_dict("records"),
        frame.astype({"weapon": "category", "ally": "Float64"}),
        frame.astype(object).where(frame.notna(), None),
    ]
    for form in forms:
        assert np.array_equal(model.predict_proba(form), expected)
    np.testing.assert_allclose(model.predict_proba(frame.iloc[3].to_dict()), expected[3:4], 1e-4)


def test_columns_of_numbers_may_also_come_in_their_order(learner):
    frame, labels = fights()
    numbers = frame[["distance"]].assign(bow=frame.weapon == "bow")
    named = learner().fit(numbers, labels)
    assert np.array_equal(
        named.predict_proba(numbers.to_numpy(float)), named.predict_proba(numbers)
    )
    plain = learner().fit(numbers.to_numpy(float), labels)
    assert np.array_equal(
        plain.predict_proba(numbers), plain.predict_proba(numbers.to_numpy(float))
    )
    with pytest.raises(InputError, match="'weapon' has strings or gaps"):
        plain.predict_proba(frame[["distance", "weapon"]])


def test_an_unknown_category_is_like_a_gap_and_lies_between_the_known(learner):
    model = learner().fit(*fights())
    row = {"distance": 300, "ally": 3, "position": [1, 2]}
    bow, sword, axe, gap = (
        model.predict_proba(row | {"weapon": weapon})[0, 1]
        for weapon in ("bow", "sword", "axe", None)
    )
    assert sword < axe == gap < bow


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.drop(columns="ally"), "lacks column 'ally'"),
        (lambda f: f.rename(columns={"weapon": "wepon"}), "'weapon', and has the unknown.*'wepon'"),
        (lambda f: f.assign(distance="far"), "'distance' holds strings"),
        (lambda f: f.assign(weapon=3), "'weapon' holds numbers"),
        (lambda f: f.assign(position=1), "'position' holds numbers.*lists of 2"),
        (lambda f: f.assign(distance=np.inf), "inf in column 'distance'"),
        (lambda f: f.assign(distance=[1, "2"] * 200), "'distance' holds 1, and in row 1 '2'"),
        (lambda f: f.assign(ally=pd.Timestamp(0)), "in column 'ally'"),
        (lambda f: pd.concat([f, f.ally], axis=1), "Two columns are named 'ally'"),
        (lambda f: np.zeros((2, 4)), "trained on the columns"),
    ],
)
def test_a_wrong_column_is_named(learner, spoil, message):
    (frame, labels), model = fights(), learner()
    model.fit(frame[:50], labels[:50])
    with pytest.raises(InputError, match=message):
        model.predict_proba(spoil(frame))


def test_a_column_of_ids_is_refused(learner):
    with pytest.raises(InputError, match="'id' has over 1000"):
        learner().fit({"id": list(map(hex, range(1001)))}, np.arange(1001) % 2)


@pytest.mark.parametrize("column", [["340.5", "", "17"], [" 1,5", "2,25"], [*"0123456789", "10"]])
def test_numbers_in_strings_are_categories_only_if_they_are_declared_so(learner, column):
    labels = np.arange(len(column)) % 2
    with pytest.raises(InputError, match="'distance' holds numbers as strings"):
        learner().fit({"distance": column}, labels)
    declared = pd.DataFrame({"distance": column}, dtype="category")
    found = learner().fit(declared, labels).predict_proba(declared)
    assert np.array_equal(found.argmax(axis=1), labels)


def test_a_later_category_leaves_the_earlier_answers_alone_and_is_learned():
    frame, labels = fights()
    known = frame.weapon != "bow"
    model = Network().fit(frame[known], labels[known])
    before = model.predict_proba(frame[known])
    nn.Trainer(model.model, "cross_entropy", nn.SGD(1e-30)).fit(frame, labels)
    np.testing.assert_allclose(model.predict_proba(frame[known]), before, atol=1e-3)
    assert accuracy(model.fit(frame, labels), *fights(seed=1)) > 0.95


def test_a_stream_takes_later_categories():
    frame, labels = fights(2000)
    model, known = kpcore.LogisticRegression(device="cpu"), frame.weapon != "bow"
    model.partial_fit(frame[known][:100], labels[known][:100])
    for first in range(0, 2000, 200):
        model.partial_fit(frame[first : first + 200], labels[first : first + 200])
    assert model.score(*fights(seed=1)) > 0.95
    assert model.feature_names_in_.tolist() == list(frame.columns)


def test_a_data_set_takes_named_rows_while_it_is_trained_on():
    (frame, labels), data, model = fights(), nn.Dataset(500), Network()
    data.add({"distance": 5, "weapon": None, "ally": None, "position": [0, 0]}, [0])
    trainer = nn.Trainer(model.model, "cross_entropy", nn.Adam(0.01))
    fit = trainer.begin_fit(data, epochs=100, budget_ms=0.1)
    while not fit.iteration:
        fit.advance()
    with pytest.raises(InputError, match="lacks column 'ally'"):
        data.add(frame.drop(columns="ally"), labels)
    data.add(frame, labels)
    while not fit.done:
        fit.advance()
    assert accuracy(model, *fights(seed=1)) > 0.95


def cheats(seed):
    """2.5% of the rows, which overlap the rest."""
    labels = np.arange(2000) % 40 == 0
    return np.random.default_rng(seed).normal(size=(2000, 2)) + 1.2 * labels[:, None], labels


def recall(model):
    rows, labels = cheats(1)
    return accuracy(model, rows[labels], 1)


def test_a_rare_class_is_found_when_the_classes_are_balanced(learner, device):
    more = {"epochs": 5} if isinstance(learner(), Network) else {}
    rows, labels = cheats(0)
    assert recall(learner().fit(rows, labels, **more)) < 0.3
    balanced = learner(class_weight="balanced", device=device).fit(rows, labels, **more)
    assert recall(reloaded(balanced)) > 0.7
    by_label = learner(class_weight={0: 2000 / 3900, 1: 20}).fit(rows, labels, **more)
    by_sample = learner().fit(rows, labels, sample_weight=np.where(labels, 20, 2000 / 3900), **more)
    for model in (by_label, by_sample):
        np.testing.assert_allclose(
            model.predict_proba(rows), balanced.predict_proba(rows), atol=0.01
        )


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"cheat": 3}, "label 'cheat'"), ("balance", "class_weight is"), ({1: -1}, "0 or more")],
)
def test_wrong_class_weights_are_refused(learner, weights, message):
    with pytest.raises(InputError, match=message):
        learner(class_weight=weights).fit(*cheats(0))


def test_a_checkpoint_keeps_the_class_weights(tmp_path):
    trainers = [
        nn.Trainer(nn.mlp([2, 8, 2], device="cpu"), "cross_entropy", class_weight={1: 9})
        for _ in range(2)
    ]
    trainers[0].fit(*cheats(0)).save_checkpoint(tmp_path / "half.kpmodel")
    resumed = nn.Trainer.resume(tmp_path / "half.kpmodel", "cpu").fit(*cheats(0))
    assert np.array_equal(resumed.loss_history_, trainers[1].fit(*cheats(0), 2).loss_history_)
