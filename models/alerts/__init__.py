"""Rules that detect fieldwork problems and raise alerts."""
