"""Ordinary torch modules, each for one seed."""
