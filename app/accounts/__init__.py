"""Authentication and authorisation: users, sessions, API tokens, roles and the audit log."""
