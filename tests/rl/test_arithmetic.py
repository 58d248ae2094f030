"""Advantages, statistics and the whole update, against references written apart."""

import numpy as np
import pytest
from nn.kit import finish, normal
from rl.kit import mixed, opinionated

from kpcore import rl
from kpcore.compiler.rl import estimates
from kpcore.graph.value import constant, variable
from kpcore.runtime import backends
from kpcore.runtime.inference import Inference


def walked(values, rewards, links, discount, trace):
    gains = np.zeros(len(values))
    for index in reversed(range(len(values))):
        if (link := int(links[index])) == -1:
            gains[index] = rewards[index] - values[index]
        elif link == -2:
            gains[index] = rewards[index] + (discount - 1) * values[index]
        elif link:
            ahead = values[link] + trace * gains[link]
            gains[index] = rewards[index] + discount * ahead - values[index]
    return gains


@pytest.mark.parametrize(("agents", "endings"), [(1, 0.0), (7, 0.1)])
def test_advantages_follow_each_agents_own_chain(agents, endings, device):
    count, random = 259, np.random.default_rng(0)
    links, latest = np.zeros(count, np.float32), {}
    for index, agent in enumerate(random.integers(agents, size=count)):
        if agent in latest:
            links[latest[agent]] = index if random.random() >= endings else -random.integers(3)
        latest[agent] = index
    given = {"values": normal(count), "rewards": normal(count, seed=1), "links": links}
    vectors = (variable(name, (count,)) for name in given)
    graph = estimates.advantages(*vectors, constant([0.999]), constant([0.99]))
    (found,) = Inference([graph], backends.choose(device, 0)).run(given)
    np.testing.assert_allclose(found, walked(*given.values(), 0.999, 0.99), atol=2e-4)


def test_statistics_cover_all_rows_so_far_and_a_constant_keeps_its_units(device):
    policy = rl.Policy(3, rl.Discrete(2), hidden=[4], device=device)
    x = normal(300, 3) * [1, 1e-3, 0] + [5000, 0, 0.1]
    x[100:, 1] += 0.01
    for part in np.split(x, [100]):
        learner = rl.Learner(policy, examples=200)
        learner.demonstrate(np.zeros(len(part), int), part, np.zeros(len(part)))
        finish(learner.begin_imitation())
    tensors = policy._state.tensors
    np.testing.assert_allclose(tensors["input.mean"][0], x.mean(0), 1e-5)
    np.testing.assert_allclose(tensors["input.scale"][0], [*1 / x.std(0)[:2], 1], 1e-3)


@pytest.mark.parametrize(
    "action", [None, rl.Discrete(3), rl.Continuous(2)], ids=["mixed", "discrete", "continuous"]
)
@pytest.mark.slow
def test_the_fused_kernels_of_real_gpus_agree_with_numpy(action, restrict):
    restrict(fused_bytes=32 << 10, busy_groups=4)
    found, rollout, x = [], None, normal(90, 2)
    for device in ("cpu", "vulkan"):
        policy = rl.Policy(2, action, hidden=[16], device=device) if action else mixed(device)
        learner = rl.Learner(policy, rollout=96, batch_size=48, epochs=3, learning_rate=0.01)
        for seen in normal(12, 8, 2):
            learner.reward(range(8), learner.decide(range(8), seen).reshape(8, -1)[:, 0])
        # Devices sample differently, so both learn from the first one's rollout.
        rollout = learner._rollouts.full = rollout or learner._rollouts.full
        finish(learner.begin_update(None))
        learner.demonstrate(range(90), x, np.tile(x[:, :1] > 0, policy._state.design.width))
        finish(learner.begin_imitation(3, None))
        found.append(np.append(policy._state.weights, policy.predict(x)))
    step = learner._reinforcing.session.plan.programs["clipped_step"]
    assert "network/rows" in [dispatch.kernel for dispatch in step]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_an_update_matches_pytorch(device):
    torch = pytest.importorskip("torch")
    policy, size, epochs = mixed(device), 64, 12
    learner = rl.Learner(policy, rollout=size, epochs=epochs, learning_rate=0.01, entropy=0.1)
    for step, x in enumerate(3 * normal(17, 4, 2) + 1):
        learner.decide(range(4), x)
        learner.reward(range(4), x[:, 0])
        learner.terminate([0] * (step % 3 == 0))
        learner.truncate([1] * (step == 9), x[: int(step == 9)] + 1)
    # The records now come from an older policy.
    policy._state = opinionated(device)._state
    rollout = {name: torch.tensor(data).double() for name, data in learner._rollouts.full.items()}
    names = policy._state.design.parameters
    own = {n: torch.tensor(policy._state.tensors[n]).double().requires_grad_() for n in names}
    x, _, draws, recorded = rollout["records"].split([2, 5, 4, 1], 1)

    def tower(name, rows):
        hidden = (rows.clamp(-5, 5) @ own[f"{name}_1.weight"] + own[f"{name}_1.bias"]).tanh()
        return hidden @ own[f"{name}_2.weight"] + own[f"{name}_2.bias"]

    def judged(rows):
        turn, push, jump = tower("actor", rows).split([3, 2, 2], 1)
        turn, jump = (torch.distributions.Categorical(logits=logits) for logits in (turn, jump))
        push = torch.distributions.Normal(push, own["spread"][:, 3:5].exp() + 0.1)
        pushed = push.log_prob(draws[:, 1:3]).sum(1) + np.log(2 * np.pi)
        chance = turn.log_prob(draws[:, 0]) + pushed + jump.log_prob(draws[:, 3])
        return chance, turn.entropy() + push.entropy().sum(1) + jump.entropy()

    live = (rollout["links"] != 0) & (torch.arange(len(x)) < size)

    def standard(data):
        return (data - data[live].mean(0)) / data[live].std(0, correction=0)

    with torch.no_grad():
        values, before = tower("critic", x)[:, 0], judged(x)[0]
        vectors = (vector.numpy() for vector in (values, rollout["rewards"], rollout["links"]))
        gains = torch.tensor(walked(*vectors, 0.99, 0.95))
        targets = standard(gains + values)
        gains = standard(gains) * (before - recorded[:, 0]).exp().clamp(max=2)
    optimizer = torch.optim.Adam(own.values(), 0.01, eps=1e-5)
    for _ in range(epochs):
        chance, entropy = judged(standard(x))
        ratio, error = (chance - before).exp(), tower("critic", standard(x))[:, 0] - targets
        gain = torch.minimum(ratio * gains, ratio.clamp(0.8, 1.2) * gains)
        fall = (before - chance - 0.4).relu()
        optimizer.zero_grad()
        ((error**2 / 2 + fall - gain - 0.1 * entropy)[live].sum() / size).backward()
        torch.nn.utils.clip_grad_norm_(own.values(), 0.5)
        optimizer.step()
    assert (abs(ratio - 1) > 0.2).any()
    assert fall[live].any()
    finish(learner.begin_update())
    for name, expected in own.items():
        np.testing.assert_allclose(policy._state.tensors[name], expected.detach(), atol=1e-4)
