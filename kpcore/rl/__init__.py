"""Characters that learn: PPO and behaviour cloning. docs/rl.md is the manual."""

from kpcore.rl.declarations import Continuous, Discrete, Image
from kpcore.rl.learner import Learner
from kpcore.rl.policy import Policy
from kpcore.rl.ppo import PPO

__all__ = ["PPO", "Continuous", "Discrete", "Image", "Learner", "Policy"]
