"""A wave's progress and staffing to date, compared with the forecast and the plan."""
