"""Tree search and rollouts, on arrays. A network is only a function that they call."""
