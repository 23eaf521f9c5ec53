"""The simulated example survey and the tutorial's practice files."""
