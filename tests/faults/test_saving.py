"""A save is killed at any point, or meets a full disk. The earlier file must still open."""

import errno
import os
import sys

import numpy as np
import pytest
from nn.kit import LABELS, X
from support import run_python

import kpcore
from kpcore import nn, rl
from kpcore.errors import StorageError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs fork and file limits.")

# Each child saves over the old file. It is killed before a line of files.py, or by the system once
# it has written so many bytes.
KILLING = """
import itertools, os, resource, signal, sys
import kpcore
from kpcore import files, nn

path, (old, new) = sys.argv[1], (nn.mlp([4, width]) for width in (2, 300))

def at_line(count):
    lines = itertools.count()
    def trace(frame, event, argument):
        if frame.f_code.co_filename == files.__file__:
            if next(lines) == count:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
    sys.settrace(trace)

def at_byte(count):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (count, count))

for arrange, counts in [(at_line, itertools.count()), (at_byte, itertools.count(0, 1000))]:
    for count in counts:
        old.save(path)
        if not (child := os.fork()):
            arrange(count)
            new.save(path)
            os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        print(arrange.__name__, killed, *kpcore.load(path).output_shape, flush=True)
        if not killed:
            break
"""


def test_a_killed_save_leaves_the_old_file_or_the_new(tmp_path):
    done = run_python("-c", KILLING, tmp_path / "model")
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert list(dict.fromkeys(lines)) == [
        *("at_line True 2", "at_line True 300", "at_line False 300"),
        *("at_byte True 2", "at_byte False 300"),
    ]
    assert len(lines) > 20


SAVES = {
    "logistic": lambda: kpcore.LogisticRegression().fit(X, LABELS).save,
    "network": lambda: nn.mlp([4, 3]).save,
    "checkpoint": lambda: nn.Trainer(nn.mlp([4, 3]), "mse").save_checkpoint,
    "policy": lambda: rl.Policy(4, rl.Discrete(2)).save,
    "onnx": lambda: rl.Policy(4, rl.Discrete(2)).export_onnx,
}


@pytest.mark.parametrize("kind", SAVES)
def test_a_full_disk_is_a_clear_error_and_leaves_only_the_old_file(kind, tmp_path, monkeypatch):
    import resource

    save, path, old = SAVES[kind](), tmp_path / "model", nn.mlp([4, 2], seed=1)
    old.save(path)
    earlier = path.read_bytes()

    def assert_unharmed():
        assert list(tmp_path.iterdir()) == [path]
        assert path.read_bytes() == earlier
        assert np.array_equal(kpcore.load(path).predict(X), old.predict(X))

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, 100):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            with pytest.raises(StorageError, match=r"Could not write .*model"):
                save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert_unharmed()

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    # Some file systems find that they are full only now.
    for function in ("fsync", "replace"):
        with monkeypatch.context() as faulty:
            faulty.setattr(os, function, no_room)
            with pytest.raises(StorageError, match="No space left"):
                save(path)
        assert_unharmed()
    with pytest.raises(StorageError, match="No space left"):
        save(type("Full", (), {"write": no_room})())
