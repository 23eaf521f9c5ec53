"""Runs: the immutable stored results of a refit, read by pages, the API and email."""
