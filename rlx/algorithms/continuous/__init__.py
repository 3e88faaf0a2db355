"""Off-policy actor-critics for continuous actions: DDPG, TD3 and SAC."""
