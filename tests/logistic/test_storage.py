import io
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from logistic_reference import blobs, weights_of
from support import FIXTURES

import kpcore
from kpcore import modelfile
from kpcore.errors import InputError, ModelFileError, StorageError

X, Y = blobs()


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "my modèl.kpmodel"
    kpcore.LogisticRegression(iterations=3).fit(X, Y).save(path)
    return path


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize(
    "names", [[3, 9, 2**62], ["a", "é", "火"], [False, True], np.uint64([1, 2**63 + 1])], ids=str
)
def test_a_loaded_model_predicts_and_goes_on_learning_alike(tmp_path, device, solver, names):
    y = np.asarray(names)[Y % len(names)]
    model = kpcore.LogisticRegression(solver, 0.2, 30, 0.01, device).fit(X, y)
    model.save(str(tmp_path / "model"))
    loaded = kpcore.load(tmp_path / "model", device=device)
    assert (loaded.get_params(), loaded.device_) == (model.get_params(), model.device_)
    assert loaded.classes_.dtype == y.dtype
    assert np.array_equal(loaded.loss_history_, model.loss_history_)
    assert np.array_equal(loaded.predict(X), model.predict(X))
    further = (weights_of(each.partial_fit(X[:9], y[:9])) for each in (model, loaded))
    assert np.array_equal(*further)


def test_a_version_1_file_opens():
    model = kpcore.load(FIXTURES / "logistic-v1.kpmodel")
    assert model.predict([[0, 0], [1000, 0], [0, 1000]]).tolist() == ["red", "green", "blue"]


def test_every_cut_and_every_flipped_byte_is_noticed_or_harmless(saved):
    whole, expected = saved.read_bytes(), weights_of(kpcore.load(saved))
    for at in range(len(whole)):
        with pytest.raises(ModelFileError, match="cut short"):
            kpcore.load(io.BytesIO(whole[:at]))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        try:
            assert np.array_equal(weights_of(kpcore.load(io.BytesIO(flipped))), expected)
        except ModelFileError:
            continue


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("tensors", {"weights": np.zeros((3, 5), "f4")}),
        ("tensors", {"bias": np.float32([0, np.nan, 0])}),
        ("tensors", {"mean": np.zeros(4)}),
        ("tensors", {"variance": -np.ones(4, "f4")}),
        ("model", {"classes": [0, 1]}),
        ("model", {"classes": [1, 1, 2]}),
        ("model", {"class_type": "object"}),
        ("model", {"class_type": "U999999999"}),
        ("model", {"class_type": "str"}),
        ("model", {"settings": {"solver": "gd"}}),
        ("model", {"seen": -1}),
        ("model", {"kind": "forest"}),
        ("graph", {"nodes": []}),
    ],
    ids=str,
)
def test_a_file_that_contradicts_itself_is_refused(saved, part, change):
    file = modelfile.read_model_file(saved)
    replace(file, **{part: {**getattr(file, part), **change}}).write(saved)
    with pytest.raises(ModelFileError, match="modèl"):
        kpcore.load(saved)


def test_other_files_are_named_for_what_they_are(saved, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(modelfile, "VERSION", 2)
        modelfile.ModelFile({}, {}, {}).write(saved)
    for cause, content in {
        "version 2.*Upgrade": saved.read_bytes(),
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
        "not a model that kpcore saved": safetensors.numpy.save({"w": X}),
    }.items():
        with pytest.raises(ModelFileError, match=cause):
            kpcore.load(io.BytesIO(content))


def test_paths_that_cannot_be_used(saved):
    model, folder = kpcore.load(saved), saved.parent
    for call, path in ((kpcore.load, folder / "none"), (model.save, folder / "none" / "model")):
        with pytest.raises(FileNotFoundError, match="does not exist") as caught:
            call(path)
        assert isinstance(caught.value, kpcore.KomputeError)
    (folder / "inner").mkdir()
    for call in (kpcore.load, model.save):
        with pytest.raises(StorageError, match="inner"):
            call(folder / "inner")
        with pytest.raises(InputError, match="not a path"):
            call(None)
