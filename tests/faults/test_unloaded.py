"""A save never destroys a file that could not be loaded, or that is still loading."""

import errno
import os
import threading

import pytest

import kpcore
from kpcore import loading, nn, rl
from kpcore.errors import KomputeError, ModelFileError, StorageError
from kpcore.modelfile import ModelFile, read_model_file

ROWS, LABELS = [[0, 0], [0, 1], [4, 4], [5, 4]], [0, 0, 1, 1]


def flip_a_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def make_newer(path):
    path.write_bytes(path.read_bytes().replace(b'"version":"1"', b'"version":"2"'))


def drop_its_tensors(path):
    file = read_model_file(path)
    ModelFile(file.graph, file.model, {}).write(path)


def names_beside(path):
    return sorted(other.name for other in path.parent.iterdir())


@pytest.fixture
def path(tmp_path):
    nn.mlp([2, 5]).save(tmp_path / "model")
    return tmp_path / "model"


SAVES = {
    "logistic": lambda: kpcore.LogisticRegression(device="cpu").fit(ROWS, LABELS).save,
    "network": lambda: nn.mlp([2, 3]).save,
    "checkpoint": lambda: nn.Trainer(nn.mlp([2, 3]), "mse").save_checkpoint,
    "policy": lambda: rl.Policy(2, rl.Discrete(2)).save,
}


@pytest.mark.parametrize("kind", SAVES)
@pytest.mark.parametrize("spoil", [flip_a_bit, make_newer, drop_its_tensors])
def test_it_is_kept_under_the_name_that_the_log_gives(path, spoil, kind, caplog):
    spoil(path)
    earlier, save = path.read_bytes(), SAVES[kind]()
    with pytest.raises(ModelFileError):
        kpcore.load(path)
    for _ in range(2):
        save(path)
    kept = path.with_name("model.unloaded")
    assert names_beside(path) == ["model", "model.unloaded"]
    assert kept.read_bytes() == earlier
    assert [str(kept) in message for message in caplog.messages] == [True]
    kpcore.load(path)


def from_an_open_file(path):
    with path.open("rb") as file:
        kpcore.load(file)


@pytest.mark.parametrize("load", [nn.Trainer.resume, nn.load_dataset, from_an_open_file])
def test_each_way_of_loading_counts_and_each_file_gets_a_name(path, load, monkeypatch):
    monkeypatch.chdir(path.parent)
    for name in ("model.unloaded", "model.unloaded-2"):
        flip_a_bit(path)
        earlier = path.read_bytes()
        with pytest.raises(ModelFileError):
            load(path)
        nn.mlp([2, len(name)]).save("model")
        assert path.with_name(name).read_bytes() == earlier


def test_nothing_is_kept_once_it_has_been_loaded_or_restored(path):
    sound = path.read_bytes()
    with pytest.raises(KomputeError):
        kpcore.load(path, device="abacus").predict(ROWS)
    kpcore.load(path).save(path)
    path.write_bytes(sound[:-1])
    with pytest.raises(ModelFileError):
        kpcore.load(path)
    path.write_bytes(sound)
    nn.mlp([2, 3]).save(path)
    assert names_beside(path) == ["model"]


def test_a_failed_save_leaves_it_in_place_and_the_next_still_keeps_it(path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    flip_a_bit(path)
    earlier = path.read_bytes()
    with pytest.raises(ModelFileError):
        kpcore.load(path)
    with monkeypatch.context() as faulty:
        faulty.setattr(os, "replace", no_room)
        with pytest.raises(StorageError):
            nn.mlp([2, 3]).save(path)
    assert (names_beside(path), path.read_bytes()) == (["model"], earlier)
    nn.mlp([2, 3]).save(path)
    assert path.with_name("model.unloaded").read_bytes() == earlier


def test_a_save_waits_for_a_load_which_may_be_interrupted(path, monkeypatch):
    earlier = path.read_bytes()
    saver = threading.Thread(target=nn.mlp([2, 3]).save, args=[path])

    def interrupted(*_):
        saver.start()
        saver.join(0.2)
        raise KeyboardInterrupt

    with monkeypatch.context() as faulty:
        faulty.setattr(loading, "model_in", interrupted)
        with pytest.raises(KeyboardInterrupt):
            kpcore.load(path)
    saver.join()
    assert path.with_name("model.unloaded").read_bytes() == earlier
    assert kpcore.load(path).output_shape == (3,)
