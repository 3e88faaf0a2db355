"""The environments that rlx brings itself."""
