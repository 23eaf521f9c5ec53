"""The import pipeline: files are unpacked, read as text, mapped, type-converted, validated, diffed and stored."""
