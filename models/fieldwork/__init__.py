"""Outcome rates, representativeness indicators and key estimates during fieldwork."""
