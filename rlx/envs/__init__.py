"""Environments, stepped in batches."""
