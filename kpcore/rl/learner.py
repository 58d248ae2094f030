"""`Learner`: trains a policy from agents that come and go, while they go on acting."""

from __future__ import annotations

import itertools
import operator
import threading
import warnings
from collections.abc import Callable, Mapping, Sized
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kpcore import inputs
from kpcore.compiler.rl.heads import MAX_AGENT_VALUE
from kpcore.errors import InputError
from kpcore.graph.value import Array
from kpcore.nn.checks import chosen
from kpcore.rl.examples import Examples
from kpcore.rl.policy import Policy
from kpcore.rl.rollout import Rollouts
from kpcore.rl.settings import Settings
from kpcore.rl.spaces import is_modest
from kpcore.rl.updating import Updater
from kpcore.runtime.fit import Fit


def _warn(agent: int, message: str) -> None:
    warnings.warn(f"Agent {agent}: {message}", stacklevel=4)


class Learner:
    """An agent is any whole number. It appears with its first decision.

    Any thread may call it, and one thread at a time may begin and advance its updates.

    Args:
        on_fault: Called with an agent and a sentence, once for each kind of bad input that the
            agent gives. The default warns.
        settings: Those of docs/rl.md, such as `rollout` and `learning_rate`.
    """

    def __init__(
        self, policy: Policy, *, on_fault: Callable[[int, str], object] = _warn, **settings: Any
    ) -> None:
        if not isinstance(policy, Policy):
            raise InputError(f"policy is {policy!r:.80}; give an rl.Policy.")
        if not callable(on_fault):
            raise InputError(f"on_fault is {on_fault!r:.80}; give a function, or leave it out.")
        for name in settings:
            chosen("A setting", name, {field.name: None for field in fields(Settings)})
        self._policy, self._on_fault = policy, on_fault
        self._settings = own = Settings(**settings)
        self._lock = threading.Lock()
        self._random = np.random.default_rng([own.seed, 2])
        self._reinforcing = Updater(policy, own, imitates=False)
        self._imitating = Updater(policy, own, imitates=True)
        design = policy._state.design
        self._rollouts = Rollouts(self._reinforcing.sizes, design.record_width)
        self._examples = Examples(self._imitating.sizes.rows, design.stored_width + design.width)
        self._memories: dict[int, Array] = {}
        self._update: Fit | None = None
        self._returns: dict[int, float] = {}
        self._reported: dict[int, set[str]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no update under way, and starts Adam afresh."""
        return vars(self) | {"_lock": None, "_update": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def policy(self) -> Policy:
        return self._policy

    def decide(
        self, agents: ArrayLike, observations: Any, explore: bool = True, *, action_mask: Any = None
    ) -> NDArray[Any]:
        """An action for each agent. Without `explore` it is the likeliest, and teaches nothing.

        `action_mask` has, for each agent, true for each choice that is allowed. An agent with bad
        input gets its first allowed choices, and the numbers nearest to zero.
        """
        ids, policy, spaces = _as_ids(agents), self._policy, self._policy._spaces
        rows, unseen = spaces.rows(observations)
        _require_one_each(ids, rows, "observations")
        design, unmasked = policy._state.design, dict[int, str]()
        forbidden = np.zeros((len(ids), design.choices), np.float32)
        if action_mask is not None:
            forbidden, unmasked = spaces.forbidden(action_mask, len(ids))
            policy._notes["masked"] = True
        given = {"x": rows}
        if design.choices:
            given["no_mask" if action_mask is None else "forbidden"] = forbidden
        if design.memory:
            given["memory"] = self._memory_of(ids)
        wanted = ("actions", "records") if explore else ("actions",)
        found = policy._decide(given, wanted, self._random if explore else None)
        actions, faults = found["actions"], unseen | unmasked
        with self._lock:
            if explore:
                self._record(ids, found["records"], faults)
            else:
                self._rollouts.leave(ids)
            for row, memory in enumerate(found.get("next_memory", ())):
                if row not in unseen:
                    self._memories[ids[row]] = memory
        if faults:
            actions[list(faults)] = [spaces.idle(forbidden[row]) for row in faults]
            self._report(ids, unseen, "observation")
            self._report(ids, unmasked, "mask")
        return spaces.shaped(actions)

    def reward(self, agents: ArrayLike, amounts: ArrayLike) -> None:
        """Add to what each agent's latest decision has earned."""
        ids, faults = _as_ids(agents), {}
        try:
            numbers = np.empty(len(ids))
            numbers[:] = np.asarray(amounts, float)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The rewards are {amounts!r:.80}. Give one number, or one for each of the "
                f"{len(ids)} agents."
            ) from error
        if not is_modest(numbers):
            sound = np.abs(numbers) <= MAX_AGENT_VALUE  # A NaN fails the comparison.
            expected = f"and a finite number within ±{MAX_AGENT_VALUE:g} is expected"
            for row in np.flatnonzero(~sound).tolist():
                faults[row] = f"its reward is {numbers[row]:g}, {expected}"
            numbers[~sound] = 0
        with self._lock:
            if faults:
                self._rollouts.cut(ids[row] for row in faults)
            self._rollouts.reward(ids, numbers)
            before = map(self._returns.get, ids, itertools.repeat(0.0))
            totals = map(operator.add, before, numbers.tolist())
            self._returns.update(zip(ids, totals, strict=True))
        self._report(ids, faults, "reward")

    def terminate(self, agents: ArrayLike) -> NDArray[np.float64]:
        """End episodes that have no future, as by death or victory. It gives their returns."""
        ids = _as_ids(agents)
        with self._lock:
            self._rollouts.terminate(ids)
            return self._close(ids)

    def truncate(self, agents: ArrayLike, observations: Any = None) -> NDArray[np.float64]:
        """End episodes that could have gone on, as at a time limit. It gives their returns.

        Without the final `observations`, the latest ones stand in for them.
        """
        ids, design = _as_ids(agents), self._policy._state.design
        faults: dict[int, str] = {}
        if observations is not None:
            rows, faults = self._policy._spaces.rows(observations)
            _require_one_each(ids, rows, "observations")
            # Such a record only lends its value, which its first two parts decide.
            begun = np.hstack([self._policy._stored(rows), self._memory_of(ids)])
            records = np.pad(begun, [(0, 0), (0, design.record_width - begun.shape[1])])
        with self._lock:
            if observations is not None:
                self._record(ids, records, faults, last=True)
            returns = self._close(ids)
        self._report(ids, faults, "observation")
        return returns

    def remove(self, agents: ArrayLike) -> None:
        """Forget agents that have vanished. What they earned still counts."""
        ids = _as_ids(agents)
        with self._lock:
            self._close(ids)
            for agent in ids:
                self._reported.pop(agent, None)

    def demonstrate(self, agents: ArrayLike, observations: Any, actions: ArrayLike) -> None:
        """Keep what a player did in these agents' place, for `begin_imitation`."""
        ids, spaces = _as_ids(agents, distinct=False), self._policy._spaces
        (rows, unseen), (done, undone) = spaces.rows(observations), spaces.action_rows(actions)
        _require_one_each(ids, rows, "observations")
        _require_one_each(ids, done, "actions")
        kept = np.delete(np.arange(len(ids)), list(unseen | undone))
        examples = np.hstack([self._policy._stored(rows[kept]), done[kept]])
        with self._lock:
            self._rollouts.leave(ids)
            self._examples.add([ids[row] for row in kept], examples)
        self._report(ids, unseen, "observation")
        self._report(ids, undone, "action")

    def begin_update(self, budget_ms: float | None = 2.0) -> Fit | None:
        """Start on the latest full rollout, if there is one and no update is under way.

        Call the result's `advance()` until it is `done`. Only then does the policy change.
        """
        rollout = self._rollouts.full
        if rollout is None or self._is_updating:
            return None
        updater = self._reinforcing
        self._update = updater.begin(rollout, updater.sizes.rows, self._settings.epochs, budget_ms)
        with self._lock:
            if self._rollouts.full is rollout:
                self._rollouts.full = None
        return self._update

    def begin_imitation(self, epochs: int = 1, budget_ms: float | None = 2.0) -> Fit | None:
        """Like `begin_update`, for passes over the latest examples, if there are any."""
        epochs = inputs.as_count("epochs", epochs)
        if not len(self._examples) or self._is_updating:
            return None
        with self._lock:
            given, count = self._examples.ports(), len(self._examples)
        self._update = self._imitating.begin(given, count, epochs, budget_ms)
        return self._update

    @property
    def _is_updating(self) -> bool:
        return self._update is not None and not self._update.done

    def _memory_of(self, ids: list[int]) -> Array:
        blank = np.zeros(self._policy.memory, np.float32)
        rows = [self._memories.get(agent, blank) for agent in ids]
        return np.array(rows, np.float32).reshape(len(ids), len(blank))

    def _record(
        self, ids: list[int], records: Array, left_out: Mapping[int, str], last: bool = False
    ) -> None:
        if left_out:
            self._rollouts.cut(ids[row] for row in left_out)
            kept = [row for row in range(len(ids)) if row not in left_out]
            ids, records = [ids[row] for row in kept], records[kept]
        self._rollouts.add(ids, records, last)

    def _close(self, ids: list[int]) -> NDArray[np.float64]:
        self._rollouts.leave(ids)
        self._examples.cut(ids)
        for agent in self._memories.keys() & ids:
            del self._memories[agent]
        return np.array([self._returns.pop(agent, 0.0) for agent in ids])

    def _report(self, ids: list[int], faults: Mapping[int, str], kind: str) -> None:
        for row, fault in faults.items():
            if kind not in (reported := self._reported.setdefault(ids[row], set())):
                reported.add(kind)
                self._on_fault(ids[row], f"{fault}. Such steps are kept out of training.")


def _as_ids(agents: ArrayLike, distinct: bool = True) -> list[int]:
    try:
        array = np.asarray(agents)
        listed = array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
    except ValueError:
        listed = False
    ids: list[int] = array.tolist() if listed else []
    if not listed or (distinct and len(set(ids)) < len(ids)):
        raise InputError(f"agents is {agents!r:.80}; give a list of whole numbers, no two alike.")
    return ids


def _require_one_each(ids: Sized, rows: Sized, noun: str) -> None:
    if len(rows) != len(ids):
        raise InputError(
            f"There are {len(ids)} agents but {len(rows)} {noun}. Give a list with one for each, "
            "even for a single agent."
        )
