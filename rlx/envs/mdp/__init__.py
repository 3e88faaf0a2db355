"""Finite environments whose model is known, and their Bellman equations."""
