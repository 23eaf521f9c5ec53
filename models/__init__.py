"""Statistical models: data frames and arrays in, dataclasses out. Imports nothing from `app`."""
