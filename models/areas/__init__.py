"""Small-area estimation. docs/methods/areas.md describes the methods."""
