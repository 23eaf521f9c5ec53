"""The phase-switch planner: simulates each candidate plan on posterior draws and recommends one."""
