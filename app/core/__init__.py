"""Settings, database, errors and formatting, shared by every other package."""
