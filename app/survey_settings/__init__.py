"""The pages that edit a survey's settings, mappings and small tables."""
