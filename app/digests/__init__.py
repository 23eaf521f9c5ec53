"""The weekly email (digest): recipients, schedule and per-role content."""
