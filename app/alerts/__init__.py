"""Pages and API routes for alerts and their acknowledgements."""
