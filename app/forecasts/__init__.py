"""Pages, API routes and commands for hours forecasts, backtests and tuning."""
