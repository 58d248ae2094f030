import math

import numpy as np
import pytest
from logistic_reference import blobs, weights_of

from kpcore import LogisticRegression
from kpcore.compiler.logistic.training import compile_training
from kpcore.compiler.target import Target
from kpcore.errors import InputError
from kpcore.runtime.pacer import Pacer

X, Y = blobs()
TINY_BUDGET = 1e-6


def advance_to(fit, iteration):
    while fit.iteration < iteration and not fit.done:
        fit.advance()


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_slices_reach_the_same_weights_and_publish_only_finished_steps(device, solver):
    model = LogisticRegression(solver, iterations=5, device=device)
    fit, seen = model.begin_fit(X, Y, budget_ms=None), {}
    fit.budget_ms = TINY_BUDGET
    assert math.isnan(fit.loss)
    while not fit.done:
        fit.advance()
        if hasattr(model, "coef_"):
            assert (model.n_iter_, model.loss_history_[-1]) == (fit.iteration, fit.loss)
            assert np.array_equal(
                seen.setdefault(fit.iteration, weights_of(model)), weights_of(model)
            )
    assert {1, 3, 5} <= seen.keys()
    for iterations, weights in seen.items():
        whole = LogisticRegression(solver, iterations=iterations, device=device).fit(X, Y)
        assert np.array_equal(weights, weights_of(whole))


def test_a_tiny_budget_splits_the_rows_and_still_learns_the_same(device):
    model = LogisticRegression(iterations=4, device=device)
    whole = weights_of(model.fit(X[:40], Y[:40]))
    advance_to(model.begin_fit(X[:40], Y[:40], budget_ms=TINY_BUDGET), 99)
    np.testing.assert_allclose(weights_of(model), whole, atol=1e-4)


def test_cancel_keeps_the_latest_weights_and_an_older_run_changes_nothing(device):
    model = LogisticRegression("gd", iterations=10**6, device=device)
    older, newer = model.begin_fit(X, 2 - Y), model.begin_fit(X, Y)
    advance_to(newer, 3)
    newer.cancel()
    kept = weights_of(model)
    newer.advance()
    advance_to(older, 3)
    assert newer.done
    assert np.array_equal(weights_of(model), kept)
    assert model.score(X, Y) > 0.5


@pytest.mark.parametrize("budget", [0, -1, math.nan, "2"])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(InputError, match="budget_ms"):
        LogisticRegression().begin_fit(X, Y, budget_ms=budget)


class Clockwork:
    """An executor that only keeps time, so that pacing can be tested without timing anything."""

    def __init__(self, plan, dispatch_seconds):
        self.plan, self.dispatch_seconds = plan, dispatch_seconds
        self.busy_seconds, self.dispatches = 0.0, 0

    def run(self, program, repeats):
        self.run_dispatch(count=repeats * len(self.plan.programs[program]))

    def run_dispatch(self, *_, count=1):
        self.busy_seconds += count * self.dispatch_seconds
        self.dispatches += count


@pytest.mark.parametrize("dispatch_seconds", [2e-6, 3e-5, 4e-4], ids=["fast", "middling", "slow"])
def test_slices_fill_the_budget_and_stay_within_it_when_the_device_slows(dispatch_seconds):
    plan = compile_training(10_000, 4, 2, Target(buffer_bytes=16 << 10), solver="gd")
    clock, budget, ends = Clockwork(plan, dispatch_seconds), 2e-3, [0.0]
    pacer = Pacer(plan, clock, budget)
    while len(ends) < 50:
        for _ in pacer.run("step", most=10**6):
            ends.append(clock.busy_seconds)
            clock.dispatch_seconds = dispatch_seconds * (1.8 if len(ends) > 25 else 1)
        assert clock.dispatches % len(plan.programs["step"]) == 0
    assert 0.6 * budget <= np.diff(ends).min() <= np.diff(ends).max() <= budget
