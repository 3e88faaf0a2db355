"""One flat class for each family of methods."""
