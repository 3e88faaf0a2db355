"""Actor-critics and PPO for several agents."""
