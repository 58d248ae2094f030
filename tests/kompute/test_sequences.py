"""Recording, replaying, running side by side, and operations of one's own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kompute.kit import COPY, INCREMENT, shader, slow_sequence

import kpcore as kp
from kpcore.errors import UsageError
from kpcore.vk.api import vk


@pytest.fixture
def counter(manager):
    """A tensor that needs no syncing, and an operation that adds 1 to it."""
    tensor = manager.tensor([0], kp.host)
    return tensor.data(), kp.OpAlgoDispatch(manager.algorithm([tensor], INCREMENT))


@pytest.fixture(params=["one family", "every family"])
def two_queues(request, manager):
    families = list(manager.get_device_properties()["compute_queue_families"])
    last = families[0 if request.param == "one family" else -1]
    with kp.Manager(0, [families[0], last]) as made:
        yield made


def test_three_dispatches_add_three_on_every_replay(manager):
    tensor = manager.tensor([0] * 1000)
    sequence = manager.sequence().record(kp.OpTensorSyncDevice([tensor]))
    for _ in range(3):
        sequence.record(kp.OpAlgoDispatch(manager.algorithm([tensor], INCREMENT)))
    sequence.record(kp.OpTensorSyncLocal([tensor]))
    for expected in (3, 6, 9):
        assert sequence.eval() is sequence
        assert set(tensor.data()) == {expected}


def test_eval_with_an_operation_drops_what_was_recorded(manager, counter):
    count, add = counter
    sequence = manager.sequence().record(add).record(add).eval(add)
    assert count == 1
    sequence.eval().record(add).record(add).eval_async(add).eval_await()
    assert count == 3


def test_recording_after_an_evaluation_starts_afresh(manager, counter):
    count, add = counter
    manager.sequence().record(add).record(add).eval().record(add).eval()
    assert count == 3


def test_states(manager, counter):
    count, add = counter
    sequence = manager.sequence()
    state = lambda: (sequence.is_recording(), sequence.is_running())  # noqa: E731
    assert sequence.is_init()
    assert sequence.eval().eval_await() is sequence
    assert state() == (False, False)
    sequence.record(add)
    assert state() == (True, False)
    assert sequence.eval_async() is sequence
    assert state() == (False, True)
    for call in (sequence.eval, sequence.eval_async, sequence.clear, lambda: sequence.record(add)):
        with pytest.raises(RuntimeError, match="still running"):
            call()
    sequence.eval_await().clear()
    assert state() == (False, False)
    sequence.eval()
    assert count == 1


def test_rerecord_picks_up_changed_operations(manager):
    tensor = manager.tensor([0], kp.host)
    glsl = shader("a[i] += x;", "float a", head="layout(push_constant) uniform P { float x; };")
    op = kp.OpAlgoDispatch(manager.algorithm([tensor], glsl), [1])
    sequence = manager.sequence().eval(op)
    op.push_consts = [10]
    sequence.eval().rerecord()
    sequence.eval()
    assert tensor.data() == 12


def ever_longer_runs(manager, tensor):
    """Started runs, each twice as long. A test stops at the first that is slow enough to catch."""
    for doublings in range(9):
        tensor.data()[:] = 0
        yield slow_sequence(manager, tensor, count=8 << doublings).eval_async(), 8 << doublings
    pytest.fail("No run was ever seen under way.")


def test_a_wait_that_times_out_leaves_the_sequence_running(manager):
    tensor = manager.tensor([0], kp.host)
    for sequence, count in ever_longer_runs(manager, tensor):
        timed_out = sequence.eval_await(0).is_running()
        assert not sequence.eval_await(nanoseconds=10**11).is_running()
        assert tensor.data() == count
        if timed_out:
            break


def test_other_threads_run_during_a_wait(manager):
    tensor = manager.tensor([0], kp.host)
    for sequence, count in ever_longer_runs(manager, tensor):
        waiter = threading.Thread(target=sequence.eval_await)
        waiter.start()
        waiter.join(0.01)
        # Had the wait kept the GIL, this thread would go on only after the work had finished.
        overlapped = sequence.eval_await(0).is_running() and not sequence._batch.has_finished()
        waiter.join()
        assert tensor.data() == count
        if overlapped:
            break


def test_sequences_on_two_queues_are_in_flight_together(two_queues):
    tensors = [two_queues.tensor([start], kp.host) for start in (0, 100)]
    sequences = [slow_sequence(two_queues, tensors[index], index) for index in (0, 1)]
    for sequence in sequences:
        sequence.eval_async()
    assert all(sequence.is_running() for sequence in sequences)
    assert sequences[1]._batch._info.waitSemaphoreCount == 0
    for sequence in sequences:
        sequence.eval_await()
    assert [tensor.data()[0] for tensor in tensors] == [8, 108]


def test_a_queue_waits_for_what_another_writes_without_blocking_the_host(two_queues):
    shared, result = two_queues.tensor([0]), two_queues.tensor([0], kp.host)
    writer = slow_sequence(two_queues, shared)
    reader = two_queues.sequence(queue_index=1)
    reader.record(kp.OpAlgoDispatch(two_queues.algorithm([shared, result], COPY))).eval()
    for expected in (8, 16):
        writer.eval_async()
        reader.eval_async()
        assert reader._batch._info.waitSemaphoreCount == 1
        reader.eval_await()
        assert result.data() == expected
        writer.eval_await()


def test_threads_share_a_manager(manager):
    spirv = kp.compile_source(INCREMENT)

    def add_two(start):
        with manager.tensor([start], kp.host) as tensor:
            add = kp.OpAlgoDispatch(manager.algorithm([tensor], spirv))
            manager.sequence().eval(add).eval()
            return tensor.data()[0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(add_two, range(60))) == list(range(2, 62))


def test_barriers_go_only_between_dispatches_that_depend_on_each_other(manager, monkeypatch):
    source, left, right = (manager.tensor([1], kp.host) for _ in range(3))
    first, second, chained = (
        kp.OpAlgoDispatch(manager.algorithm(pair, COPY))
        for pair in ([source, left], [source, right], [left, right])
    )
    calls, real = [], vk.vkCmdPipelineBarrier
    monkeypatch.setattr(vk, "vkCmdPipelineBarrier", lambda *given: calls.append(real(*given)))

    def barriers(*ops):
        sequence = manager.sequence()
        for op in ops:
            sequence.record(op)
        calls.clear()
        sequence.eval()
        return len(calls)

    assert barriers(first, second) == barriers(first)
    assert barriers(first, chained) == barriers(first) + 1
    assert barriers(first, kp.OpMemoryBarrier([left]), second) == barriers(first) + 1


def test_timestamps_mark_the_start_and_each_operation(manager, counter):
    if not manager.get_device_properties()["timestamps_supported"]:
        pytest.skip("the device has no timestamps")
    add = counter[1]
    sequence = manager.sequence(total_timestamps=2).record(add).record(add)
    with pytest.raises(UsageError, match="larger total_timestamps"):
        sequence.record(add)
    with pytest.raises(UsageError, match="not run yet"):
        sequence.get_timestamps()
    ticks = sequence.eval().get_timestamps() + sequence.eval().get_timestamps()
    assert len(ticks) == 6
    assert ticks == sorted(ticks)
    assert ticks[0] < ticks[-1]
    with pytest.raises(UsageError, match="takes no timestamps"):
        manager.sequence().eval(add).get_timestamps()


def test_copy_fills_every_target_on_the_device_and_the_host(manager):
    source, *targets = (manager.tensor(data) for data in ([1, 2], [0, 0], [0, 0]))
    sequence = manager.sequence().eval(kp.OpSyncDevice([source]))
    sequence.eval(kp.OpTensorCopy([source, *targets]))
    assert [target.data().tolist() for target in targets] == [[1, 2]] * 2
    source.data()[:] = 0  # A later read-back must win over the stale host copy.
    sequence.record(kp.OpCopy([source, targets[0]])).record(kp.OpSyncLocal(targets)).eval()
    assert [target.data().tolist() for target in targets] == [[1, 2]] * 2


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_mult_rebuilds_the_algorithm_it_is_given(manager, dtype, warned):
    tensors = [manager.tensor_t(np.array(data, dtype)) for data in ([2, 3], [4, 5], [0, 0])]
    algorithm = manager.algorithm([], b"")
    assert not algorithm.is_init()
    sequence = manager.sequence().record(kp.OpSyncDevice(tensors))
    sequence.record(kp.OpMult(tensors, algorithm)).record(kp.OpSyncLocal(tensors)).eval()
    assert (tensors[2].data().tolist(), warned()) == ([8, 15], "")
    assert algorithm.get_mem_objects() == tensors


def test_mult_covers_more_than_65535_groups_of_work(manager):
    data = np.arange(65535 * 128 + 1000, dtype=np.uint32)
    values, squares = manager.tensor_t(data, kp.host), manager.tensor_t(data, kp.host)
    manager.sequence().eval(kp.OpMult([values, values, squares]))
    assert np.array_equal(squares.data(), data * data)


def test_a_custom_operations_steps_run_in_order(manager):
    class Feed(kp.OpBase):
        def __init__(self, tensor):
            self.tensor, self.steps = tensor, []

        def record(self, commands):
            self.steps.append("record")
            commands.sync_device([self.tensor])
            commands.dispatch(manager.algorithm([self.tensor], INCREMENT))
            commands.sync_local([self.tensor])

        def pre_eval(self):
            self.tensor.data()[:] *= 10

        def post_eval(self):
            self.steps.append(self.tensor.data()[0])

    op = Feed(manager.tensor([1]))
    sequence = manager.sequence().eval(op).eval_async()
    assert op.steps == ["record", 11]
    sequence.eval_await().eval_await()
    assert op.steps == ["record", 11, 111]


def test_a_custom_operation_brings_its_shader(manager):
    class Scale(kp.OpAlgoBase):
        shader = shader("a[i] *= x;", "float a", head="layout(push_constant) uniform P {float x;};")

    tensor, algorithm = manager.tensor([1, 2], kp.host), manager.algorithm()
    ops = [Scale([tensor], algorithm, push_consts=[factor]) for factor in (2, 3)]
    manager.sequence().record(ops[0]).record(ops[1]).record(Scale([tensor], push_consts=[5])).eval()
    assert tensor.data().tolist() == [30, 60]


def test_a_refused_operation_leaves_the_recording_as_it_was(manager, counter):
    count, add = counter

    class Broken(kp.OpBase):
        def record(self, commands):
            add.record(commands)
            raise KeyError("half-way")

    sequence = manager.sequence().record(add)
    for call in (sequence.record, sequence.eval):
        with pytest.raises(KeyError):
            call(Broken())
    sequence.eval()
    assert count == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: kp.OpSyncDevice([]), "at least 1"),
        (lambda m: kp.OpSyncDevice(m.tensor([1])), "Pass a list"),
        (lambda m: kp.OpSyncLocal([np.zeros(1)]), "ndarray, not a tensor"),
        (lambda m: kp.OpCopy([m.tensor([1])]), "at least 2"),
        (lambda m: kp.OpCopy([m.tensor([1]), m.tensor([1, 2])]), "same type and size"),
        (lambda m: kp.OpCopy([m.tensor([1]), m.tensor_t(np.int32([1]))]), "same type and size"),
        (lambda m: kp.OpCopy([m.image([1, 2], 1, 2, 1), m.image([1, 2], 2, 1, 1)]), "same width"),
        (lambda m: kp.OpMult([m.tensor([1])] * 2), "three tensors"),
        (lambda m: kp.OpAlgoDispatch(m.tensor([1])), "Manager.algorithm"),
        (lambda m: kp.OpAlgoDispatch(m.algorithm()), "no shader"),
        (lambda m: kp.OpAlgoBase([m.tensor([1])]), "no shader"),
        (lambda m: kp.OpSyncDevice, "for an operation"),
        (lambda m: m.sequence(1), "has 1 queues"),
        (lambda m: m.sequence().eval_await(-1), "nanoseconds"),
    ],
)
def test_bad_operations_are_refused(manager, make, message):
    with pytest.raises(UsageError, match=message):
        manager.sequence().eval(make(manager))


def test_data_waits_for_the_run_that_writes_it(manager):
    slow = "float s = i; for (int n = 0; n < 50000; n++) s = sin(s); a[i] = s < 2 ? 1 : 0;"
    tensor = manager.tensor([0] * 64)
    dispatch = kp.OpAlgoDispatch(manager.algorithm([tensor], shader(slow, "float a")))
    manager.sequence().record(dispatch).record(kp.OpSyncLocal([tensor])).eval_async()
    assert tensor.data().tolist() == [1] * 64
