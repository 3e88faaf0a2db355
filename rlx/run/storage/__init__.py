"""A run's files: its folder, its checkpoints, their format and its migrations."""
