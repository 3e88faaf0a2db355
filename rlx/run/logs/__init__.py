"""What a run reports: metrics, TensorBoard events, tables of values and progress."""
