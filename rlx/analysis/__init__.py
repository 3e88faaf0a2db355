"""Comparing runs over their seeds. Nothing here imports torch."""
