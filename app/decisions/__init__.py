"""The decision log, and the overrides that it applies to imported rows before a snapshot."""
