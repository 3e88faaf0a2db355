"""Playing a policy to measure its returns and the bias of its values."""
