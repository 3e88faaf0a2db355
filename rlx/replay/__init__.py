"""Stored transitions, and the ways to choose among them."""
