"""Small-area estimates from a stored wave or from uploaded tables."""
