"""What people who know numpy and PyTorch pass without thinking."""

import copy
import io
import pickle

import numpy as np
import pytest
from nn.kit import LABELS, X, flat, small
from support import reopened

import kpcore
from kpcore import nn, rl
from kpcore.errors import InputError


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_rows_and_labels_in_any_form_train_and_predict_alike(device):
    def outcome(form):
        model = nn.mlp([4, 3], device=device)
        trainer = nn.Trainer(model, "cross_entropy", batch_size=np.int32(1000))
        return trainer.fit(form(X), form(LABELS), np.int64(2)).model.predict(form(X))

    expected = outcome(np.asarray)
    for form in [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda a: a.astype(">f8"),
        lambda a: a.repeat(2, 0)[::2],
        lambda a: a.reshape(len(a), -1),
    ]:
        assert np.array_equal(outcome(form), expected)


def test_an_array_or_a_range_does_for_a_list_of_settings():
    assert np.array_equal(flat(nn.mlp(np.array([2, 3, 4]))), flat(nn.mlp([2, 3, 4])))
    assert nn.mlp(range(2, 5)).output_shape == (4,)
    model = nn.Sequential(nn.Conv2d(1, 2, np.array([3, 5])), input_shape=np.array([1, 8, 8]))
    assert model.output_shape == (2, 6, 4)
    nn.Trainer(small("cpu"), "mse", frozen=np.array(["linear_1"])).save_checkpoint(io.BytesIO())
    assert rl.Policy(np.array(["a", "b"]), rl.Discrete(2)).observations == {"a": 1, "b": 1}


def test_an_axis_can_count_from_the_end():
    model = nn.Model(lambda x: nn.concatenate(x, x * 2, axis=-1), (2, 2))
    assert model.predict([[[1, 2], [3, 4]]]).tolist() == [[[1, 2, 2, 4], [3, 4, 6, 8]]]


def test_a_reshape_takes_what_numpy_does():
    for shape in [[(-1, 2, 2)], [-1, np.int64(2), 2]]:
        model = nn.Model(lambda x, shape=shape: x.reshape(*shape), 4)
        assert reopened(model, "auto").output_shape == (2, 2)


def test_a_copy_of_a_data_set_in_use_stands_alone():
    data = nn.Dataset(60)
    data.add(X, LABELS)
    fit = nn.Trainer(small("cpu"), "cross_entropy").begin_fit(data)
    for twin in copy.copy(data), copy.deepcopy(data), pickle.loads(pickle.dumps(data)):
        twin.add(X[:1], [99])
        assert (len(twin), len(data)) == (51, 50)
        assert all(map(np.array_equal, twin._since(0, 50)[1], data._since(0, 50)[1]))
    fit.cancel()


def test_a_file_that_is_open_the_wrong_way(tmp_path):
    model, path = small("cpu"), tmp_path / "model"
    model.save(path)
    for mode in ("r", "ab"):
        with path.open(mode) as file, pytest.raises(InputError, match='mode "rb"'):
            kpcore.load(file)
    for mode in ("a", "rb"):
        with path.open(mode) as file, pytest.raises(InputError, match='mode "wb"'):
            model.save(file)
    with pytest.raises(InputError, match='mode "rb"'):
        kpcore.load(file)


MISTAKES = [
    (lambda: nn.Trainer(small("cpu"), "mse", device="gpu"), "'gpu'"),
    (lambda: nn.Trainer(small("cpu"), "cross_entropy").fit(X, ["fire"] * 50), "np.unique"),
    (lambda: nn.Model(lambda x: x - x.mean(0), 4), "mixes the rows"),
    (lambda: nn.Model(lambda x: x * np.nan, 4), "constant of the model"),
    (lambda: nn.mlp([100_000, 100_000]), "linear_1.*beyond the limit"),
    (lambda: nn.Sequential(nn.Embedding(1 << 24, 4096), input_shape=1), "table has"),
    (lambda: nn.Sequential(nn.FourierFeatures(1 << 20, 1 << 20)), "waves has"),
    (lambda: rl.Policy(1 << 24, rl.Discrete(2), hidden=[1 << 20]), "weights has"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[text for _, text in MISTAKES])
def test_a_mistake_is_named_at_once(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
