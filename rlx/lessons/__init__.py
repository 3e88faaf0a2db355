"""Worked examples, small enough to follow by hand."""
