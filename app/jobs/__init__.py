"""Background jobs: a queue in the `jobs` table, dispatched through DBOS and run in child processes."""
