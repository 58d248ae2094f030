"""Models and checkpoints on disk."""

import copy
import io
import pickle

import numpy as np
import pytest
from nn.kit import LABELS, X, Y, finish, flat, normal, small, spoilt
from support import FIXTURES

import kpcore
from kpcore import cli, nn
from kpcore.errors import KomputeError, ModelFileError
from kpcore.modelfile import read_model_file


def trainer_of(device, optimizer=None):
    optimizer = optimizer or nn.AdamW(nn.CosineDecay(0.05, 12, warmup=2))
    model = small(device, nn.Dropout(0.2))
    return nn.Trainer(model, "mse", optimizer, 16, clip_norm=1, normalize=True, seed=3)


@pytest.mark.parametrize(
    "optimizer", [None, nn.SGD(nn.StepDecay(0.1, 4), 0.9)], ids=["adam", "sgd"]
)
def test_a_checkpoint_resumes_to_the_bits_of_an_unbroken_run(optimizer, device, tmp_path):
    whole = trainer_of(device, optimizer).fit(X, Y, 5, validation=0.2)
    trainer_of(device, optimizer).fit(X, Y, 2, validation=0.2).save_checkpoint(tmp_path / "half")
    resumed = nn.Trainer.resume(tmp_path / "half", device).fit(X, Y, 3, validation=0.2)
    assert np.array_equal(flat(resumed.model), flat(whole.model))
    assert np.array_equal(resumed.loss_history_, whole.loss_history_)
    assert np.array_equal(resumed.validation_history_, whole.validation_history_)


def test_a_checkpoint_from_any_slice_resumes_alike(device, tmp_path):
    rows = {"x": X[:30], "y": Y[:30], "validation": (X[30:], Y[30:])}
    trainer, saved = trainer_of(device), {}
    fit = trainer.begin_fit(epochs=2, budget_ms=1e-3, **rows)
    while fit.iteration < 1:
        fit.advance()
        trainer.save_checkpoint(tmp_path / "now")
        saved[trainer._progress.state.tobytes()] = (tmp_path / "now").read_bytes()
    finish(fit)
    assert len(saved) >= 4
    for content in saved.values():
        resumed = nn.Trainer.resume(io.BytesIO(content), device)
        resumed.fit(epochs=2 - len(resumed.loss_history_), **rows)
        assert np.array_equal(flat(resumed.model), flat(trainer.model))
        assert np.array_equal(resumed.loss_history_, trainer.loss_history_)
        assert np.array_equal(resumed.validation_history_, trainer.validation_history_)


def test_a_checkpoint_is_a_model_but_a_model_is_no_checkpoint(tmp_path):
    trainer = trainer_of("cpu").fit(X, Y)
    trainer.model.labels = np.array(["fire", "ice", "火"])
    trainer.save_checkpoint(tmp_path / "checkpoint")
    model = kpcore.load(tmp_path / "checkpoint")
    assert np.array_equal(model.predict(X), trainer.model.predict(X))
    model.save(tmp_path / "model")
    assert kpcore.load(tmp_path / "model").labels == ("fire", "ice", "火")
    with pytest.raises(ModelFileError, match="no trainer"):
        nn.Trainer.resume(tmp_path / "model")


def test_copies_and_pickles_stand_alone(device):
    model = small(device)
    before = model.predict(X)
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    nn.Trainer(model, "cross_entropy").fit(X, LABELS)
    assert not np.array_equal(model.predict(X), before)
    assert all(np.array_equal(twin.predict(X), before) for twin in twins)


def test_a_version_1_file_predicts_and_resumes(device):
    path, x = FIXTURES / "network-v1.kpmodel", np.linspace(-1, 1, 32).reshape(2, 1, 4, 4)
    expected = [[0.37801, 0.41188], [-0.33567, -0.19527]]
    np.testing.assert_allclose(kpcore.load(path, device).predict(x), expected, atol=1e-4)
    assert len(nn.Trainer.resume(path, device).fit(x, [0, 1]).loss_history_) == 3


def test_a_file_with_a_sound_checksum_and_any_part_wrong_works_or_is_refused(full):
    file, x = read_model_file(FIXTURES / "network-v1.kpmodel"), normal(2, 1, 4, 4)
    files, refused = spoilt(file), 0
    for index in np.random.default_rng(0).permutation(len(files))[: None if full else 300]:
        files[index].write(stream := io.BytesIO())
        try:
            trainer = nn.Trainer.resume(io.BytesIO(stream.getvalue()), "cpu")
        except ModelFileError:
            refused += 1
            continue
        try:
            assert np.isfinite(trainer.fit(x, [0, 1]).model.predict(x)).all()
        except KomputeError:
            refused += 1
    assert refused > 150


def test_a_cut_or_altered_file_is_refused():
    whole = (FIXTURES / "network-v1.kpmodel").read_bytes()
    for content in (b"", whole[:100], whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])):
        with pytest.raises(ModelFileError, match="damaged"):
            kpcore.load(io.BytesIO(content))


def test_inspect_shows_layers_shapes_parameters_and_the_plan(tmp_path, capsys):
    nn.mlp([64, 128, 10]).save(tmp_path / "model")
    assert cli.main(["inspect", str(tmp_path / "model")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "linear_1 (batch, 128) 8,320" in text
    assert "9,610 parameters" in text
    assert "Plan for 64 rows" in text
    assert "network/" in text
    assert cli.main(["inspect", str(FIXTURES / "logistic-v1.kpmodel")]) == 0
    assert "network/product" in capsys.readouterr().out
    assert cli.main(["inspect", str(tmp_path / "none")]) == 1
    assert "does not exist" in capsys.readouterr().err
