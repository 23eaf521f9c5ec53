"""The Fieldcast service. docs/architecture.md gives the data flow and the import order of its packages."""
