"""Pages and API routes for fieldwork effort, outcome rates, sample balance and individual cases."""
