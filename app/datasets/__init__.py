"""Uploaded tables with arbitrary columns, for weights and area estimates: reading, column lookup and storage."""
