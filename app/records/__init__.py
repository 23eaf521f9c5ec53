"""Storage of survey rows: table schemas, change journal, queries, export and cross-table quality checks."""
