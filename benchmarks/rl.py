"""PPO: the scores that its defaults reach, and its steps a second beside Stable-Baselines3's."""

from __future__ import annotations

import argparse
import importlib.util
import math
import multiprocessing
import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from benchmarks import timing
from benchmarks.rl_tasks import CUE, TAXI, mean_return
from kpcore import rl

ENVS = 8
SEEDS = range(5)
SETTINGS = {"Stable-Baselines3's defaults": (2048 * ENVS, 64), "kpcore's defaults": (2048, 256)}
"""The steps of a rollout and of a batch. Both use ten epochs and two towers of 64 and 64."""
TIMED_STEPS = 2048 * ENVS
TURNS = 7
SPEED_TARGET = 3.0

Learn = Callable[[int], object]


class Task(NamedTuple):
    name: str
    steps: int
    goal: tuple[float, float]
    memory: int = 0


TASKS = (
    Task(TAXI, 200_000, (0, math.inf)),
    Task(CUE, 100_000, (0.95, math.inf), memory=32),
    Task(CUE, 100_000, (0.45, 0.55)),
    Task("CartPole-v1", 200_000, (475, math.inf)),
    Task("Pendulum-v1", 500_000, (-250, math.inf)),
)


def main(arguments: Sequence[str]) -> None:
    parts = {"scores": _scores, "speed": _speed, "crowd": _crowd}
    parser = argparse.ArgumentParser(prog="bench rl", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args(arguments)
    for name in options.only:
        parts[name](options.device)


def score(task: Task, seed: int, device: str) -> float:
    ppo = rl.PPO(gym.make_vec(task.name, ENVS), seed, device, memory=task.memory)
    return mean_return(ppo.learn(task.steps), task.name, 1000 if task.name == CUE else 100)


def _scores(device: str) -> None:
    print(f"\nMean return of new episodes at the end of training on {device}\n")
    print(f"| | Steps | {' | '.join(f'Seed {seed}' for seed in SEEDS)} | Goal |")
    print(f"|---|---|{'---|' * len(SEEDS)}---|")
    # Each process has one thread, and starts Vulkan for itself.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        runs = {task: [pool.submit(score, task, seed, device) for seed in SEEDS] for task in TASKS}
        for task, own in runs.items():
            returns, (low, high) = [run.result() for run in own], task.goal
            verdict = timing.met(sum(low <= found <= high for found in returns) >= 4)
            goal = f"{low:g}" + (f" to {high:g}" if high < math.inf else "")
            name = task.name + (f", memory {task.memory}" if task.memory else "")
            cells = " | ".join(f"{found:.3g}" for found in returns)
            print(f"| {name} | {task.steps:,} | {cells} | {goal} on four: {verdict} |", flush=True)


def _speed(device: str) -> None:
    print(f"\nSteps a second on {ENVS} CartPoles, stepped one by one; kpcore on {device}\n")
    print("| Settings | kpcore | Stable-Baselines3 | Ratio |\n|---|---|---|---|")
    for name, (rollout, batch) in SETTINGS.items():
        envs = gym.make_vec("CartPole-v1", ENVS, "sync", {"autoreset_mode": "SameStep"})
        ppo = rl.PPO(envs, 0, device, rollout=rollout, batch_size=batch)
        ours, *peers = _rates([ppo.learn, *_peers(rollout, batch)])
        cells = "not installed | "
        if peers:
            theirs = max(peers)
            verdict = timing.met(ours / theirs >= SPEED_TARGET)
            cells = f"{theirs:,.0f} | {ours / theirs:.1f}x ({SPEED_TARGET:g}x: {verdict})"
        print(f"| {name} | {ours:,.0f} | {cells} |", flush=True)


def _peers(rollout: int, batch: int) -> list[Learn]:
    """With one thread, and with PyTorch's own choice."""
    if not importlib.util.find_spec("stable_baselines3"):
        return []
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * ENVS)
    peer = PPO("MlpPolicy", envs, 1e-3, rollout // ENVS, batch, seed=0, device="cpu")
    usual = torch.get_num_threads()

    def learn(threads: int, steps: int) -> None:
        torch.set_num_threads(threads)
        peer.learn(steps)
        torch.set_num_threads(usual)

    return [partial(learn, threads) for threads in {1, usual}]


def _rates(contenders: Sequence[Learn]) -> list[float]:
    """They take turns, since a machine's speed drifts over the minutes that this lasts."""
    rounds = [
        [timing.seconds_of(partial(learn, TIMED_STEPS)) for learn in contenders]
        for _ in range(1 + TURNS)
    ]
    return [TIMED_STEPS / statistics.median(own) for own in zip(*rounds[1:], strict=True)]


def _crowd(device: str) -> None:
    print(f"\nµs to reward and decide for a crowd with 16 observations, on {device}\n")
    print("| Agents | Playing | Reinforcing |\n|---|---|---|")
    for count in (1, 256, 1000):
        cells = " | ".join(f"{1e6 * _frame(count, explore, device):,.0f}" for explore in (0, 1))
        print(f"| {count:,} | {cells} |")


def _frame(count: int, explore: int, device: str) -> float:
    learner = rl.Learner(rl.Policy(16, rl.Continuous(2), device=device), rollout=16_384)
    agents, seen = np.arange(count), np.random.default_rng(0).standard_normal((count, 16), "f")

    def frame() -> None:
        learner.reward(agents, seen[:, 0])
        learner.decide(agents, seen, bool(explore))

    return statistics.median(timing.seconds_of(frame) for _ in range(301))
