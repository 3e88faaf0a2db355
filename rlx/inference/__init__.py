"""Using a policy that a run has saved."""
