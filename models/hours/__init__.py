"""Forecasts of each interviewer's weekly hours and cost."""
