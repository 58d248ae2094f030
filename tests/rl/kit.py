"""What the tests of kpcore.rl share."""

from dataclasses import replace

import numpy as np
from nn.kit import normal

from kpcore import rl

ACTIONS = {
    "turn": rl.Discrete(3, start=-1),
    "push": rl.Continuous(2, 0, 10),
    "jump": rl.Discrete(2),
}


def mixed(device, hidden=(16,)):
    return rl.Policy(["x", "y"], ACTIONS, hidden=hidden, device=device)


def opinionated(device, policy=None, size=0.2):
    """As if it had learned something."""
    policy = policy or mixed(device)
    state = policy._state
    policy._state = replace(state, weights=state.weights + size * normal(state.weights.size))
    return policy


def expert(x):
    turn = np.digitize(x[:, 0], [-0.4, 0.4]) - 1
    return np.column_stack([turn, 5 + 3 * np.tanh(x), x[:, 1] > 0])


def miss(actions, x):
    """How far each row of actions is from the expert's."""
    error = actions - expert(x)
    return (error[:, [0, 3]] != 0).sum(1) + abs(error[:, 1:3]).sum(1) / 4


def play(learner, steps, agents=8, pay=1.0, seed=0):
    """Episodes of one decision, each rewarded for being like the expert's."""
    ids = np.arange(agents)
    for x in normal(steps, agents, 2, seed=seed):
        learner.reward(ids, -pay * miss(learner.decide(ids, x), x))
        learner.terminate(ids)


def score(policy):
    x = normal(500, 2, seed=99)
    return miss(policy.predict(x), x).mean()


def transitions(learner):
    """(observation, reward, next observation or None) for all that the rollout will teach.

    For an agent that has left, the last observation stands in for the next.
    """
    own = learner._rollouts
    parts = own.full or own.so_far()
    seen = parts["records"][:, 0].tolist()

    def ahead(index, link):
        return None if link == -1 else seen[index if link == -2 else link]

    return sorted(
        (seen[index], float(parts["rewards"][index]), ahead(index, int(link)))
        for index, link in enumerate(parts["links"])
        if link
    )
