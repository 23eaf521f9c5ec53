"""Survey records, and the snapshot of them as of a week, which is the only input to any model."""
