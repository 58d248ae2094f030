"""Characters that learn: PPO and behaviour cloning. docs/rl.md is the manual."""

from kpcore.rl.learner import Learner
from kpcore.rl.policy import Policy
from kpcore.rl.ppo import PPO
from kpcore.rl.spaces import Continuous, Discrete

__all__ = ["PPO", "Continuous", "Discrete", "Learner", "Policy"]
