"""Survey records, their stored settings and their API routes."""
