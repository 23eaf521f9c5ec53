"""Pages and API routes for interviewers and teams: hours against forecast and contract, caseload and productivity."""
