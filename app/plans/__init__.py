"""Pages, API routes and commands of the phase-switch planner: recommendations, what-ifs, evidence and decisions."""
