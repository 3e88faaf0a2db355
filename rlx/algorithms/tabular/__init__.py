"""Planning, and learning a table from experience."""
