"""One training run: its parts, its loop and its folder."""
