"""The plans that act, reinforce and imitate. They use only the kernels of networks."""
