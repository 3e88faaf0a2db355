"""Config-driven reinforcement-learning experiments."""
