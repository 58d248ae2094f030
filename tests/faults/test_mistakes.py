"""A newcomer's mistakes get an error that says what to do instead."""

import gymnasium as gym
import numpy as np
import pytest
from nn.kit import LABELS, X
from support import FIXTURES

import kpcore as kp
from kpcore import nn, rl

MISTAKES = {
    "whole numbers": lambda: nn.Model(lambda x: x.reshape(-1, 4 / 2, 2), 4),
    "no columns": lambda: nn.mlp([4, 2]).predict({}),
    "classes is empty": lambda: kp.LogisticRegression().partial_fit(X, LABELS, classes=[]),
    r"Discrete\(2\) is Gymnasium's": lambda: rl.Policy(4, gym.spaces.Discrete(2)),
    "even for a single": lambda: rl.Learner(rl.Policy(4, rl.Discrete(2))).decide([0], X[0]),
    "Open it with nn.load_dataset": lambda: kp.load(FIXTURES / "dataset-v1.kpdata"),
    "Open it with kpcore.load": lambda: nn.load_dataset(FIXTURES / "policy-v1.kpmodel"),
    "list of names": lambda: kp.Manager(desired_extensions=[["VK_KHR_8bit_storage"]]),
    "Pass a list": lambda: kp.OpSyncDevice(np.array(3)),
    "number of operations": lambda: kp.Manager().sequence(total_timestamps=2**32),
    "Pass a dict": lambda: kp.compile_source("", defines=["FAST"]),
    "list of folders": lambda: kp.compile_source("", include_dirs=[None]),
    "positive whole number": lambda: kp.std430_dtype([("a", "int", True)]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_it_is_named(message):
    with pytest.raises(kp.KomputeError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("function", [np.tanh, lambda x: x[:, :2], lambda x: x.max()])
def test_a_models_function_is_told_what_its_argument_can_do(function):
    with pytest.raises((TypeError, AttributeError), match="stand-in for a batch"):
        nn.Model(function, 4)
