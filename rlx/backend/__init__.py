"""Gradient descent on several seeds' networks at once."""
