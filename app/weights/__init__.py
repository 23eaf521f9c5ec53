"""Nonresponse weights for a stored wave or an uploaded table."""
