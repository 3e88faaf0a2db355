"""Exact and sampled updates of tables of values."""
