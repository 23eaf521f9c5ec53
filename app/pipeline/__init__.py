"""Runs the models on a snapshot: refits, backtests, tuning and the analyses behind commands."""
