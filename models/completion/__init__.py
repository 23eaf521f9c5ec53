"""Forecasts a wave's final interviews from its cases alone, assuming that hours are no constraint."""
