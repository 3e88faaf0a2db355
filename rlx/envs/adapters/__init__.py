"""Environments from Gymnasium, ALE and PettingZoo, and the checks on a user's own."""
