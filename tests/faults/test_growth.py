"""Ten times the data costs about ten times the memory and the work, which is counted."""

import math
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from nn.kit import finish, normal
from onnx_kit import loaded, model_of
from support import reopened

import kpcore
from kpcore import nn, rl
from kpcore.runtime.numpy_executor import NumpyExecutor


def logistic(rows):
    x = normal(100 * rows, 16)
    return lambda: (
        kpcore.LogisticRegression("gd", iterations=5, device="cpu").fit(x, x[:, 0] > 0).predict(x)
    )


def network(rows):
    x, model = normal(10 * rows, 16), nn.mlp([16, 16, 16], device="cpu")
    return lambda: nn.Trainer(model, "mse").fit(x, x, 2, validation=0.2).model.predict(x)


def epochs(count):
    x, model = normal(8, 2), nn.mlp([2, 2], device="cpu")
    return lambda: nn.Trainer(model, "mse").fit(x, x, count // 2, validation=0.2)


def growing_data(count):
    x, model, data = normal(4, 16), nn.mlp([16, 16], device="cpu"), nn.Dataset(4 * count + 4)

    def run():
        data.add(x, x)
        fit = nn.Trainer(model, "mse").begin_fit(data, epochs=10**6, budget_ms=1e-6)
        while not fit.iteration:  # The first slices write the weights, and take no step.
            fit.advance()
        for _ in range(count):
            data.add(x, x)
            fit.advance()

    return run


def imported(rows):
    text = "(float[n, 16] x) => (float[n, 16] y) { z = MatMul(x, weight) y = Softmax(z) }"
    x, model = normal(100 * rows, 16), loaded(model_of(text, weight=normal(16, 16)))
    return lambda: model.run({"x": x})


def imported_nodes(count):
    chain = " ".join(f"v{n + 1} = MatMul(v{n}, weight)" for n in range(count))
    text = f"(float[n, 2] v0) => (float[n, 2] v{count}) {{ {chain} }}"
    proto = model_of(text, weight=np.eye(2, dtype=np.float32))
    return lambda: reopened(loaded(proto)).run({"v0": normal(8, 2)})


def saving(width):
    def run():
        reopened(nn.mlp([1000, width]), "auto")

    return run


def crowd(agents):
    ids, x = np.arange(agents), normal(agents, 4)

    def run():
        policy = rl.Policy(4, rl.Discrete(2), hidden=[8], device="cpu")
        learner = rl.Learner(policy, rollout=8 * agents, batch_size=40, epochs=1)
        for _ in range(8):
            learner.reward(ids, learner.decide(ids, x))
        finish(learner.begin_update(None))

    return run


def costs(run, monkeypatch):
    found, start, write = Counter(), NumpyExecutor.__init__, NumpyExecutor.write

    def counted_start(self, plan):
        start(self, plan)
        found["plans"] += 1
        found["bytes in plans"] += sum(plan.buffers.values())
        for name, program in plan.programs.items():
            for index, dispatch in enumerate(program):

                def counted(real=self._programs[name][index], groups=dispatch.groups):
                    found["workgroups"] += math.prod(groups)
                    real()

                self._programs[name][index] = counted

    def counted_write(self, buffer, data, offset=0):
        found["bytes sent"] += data.nbytes
        write(self, buffer, data, offset)

    def count_call(frame, event, argument):
        found["calls"] += 1

    with monkeypatch.context() as counting:
        counting.setattr(NumpyExecutor, "__init__", counted_start)
        counting.setattr(NumpyExecutor, "write", counted_write)
        tracemalloc.start()
        sys.setprofile(count_call)
        try:
            run()
        finally:
            sys.setprofile(None)
            found["peak bytes"] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    return found


JOBS = [logistic, network, epochs, growing_data, imported, imported_nodes, saving, crowd]


@pytest.mark.parametrize("job", JOBS)
def test_memory_and_work_grow_no_more_than_linearly(job, monkeypatch, full):
    size = 300 if full else 30
    job(size // 10)()  # Imports and caches are not its cost.
    usual, tenfold = (costs(job(own), monkeypatch) for own in (size, 10 * size))
    assert tenfold["plans"] == usual["plans"]
    assert max(tenfold[name] / usual[name] for name in usual) > 3
    # The slack is for batches, which are rounded up to a power of two, and for a peak that is two
    # or three times the input from one run to the next. Quadratic growth would give 100.
    assert {name: (usual[name], n) for name, n in tenfold.items() if n > 16 * usual[name]} == {}
