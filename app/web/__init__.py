"""Permissions, rendering, middleware and error handling shared by all pages and API routes."""
