"""Operation of an installation: the server, logging, metrics, backups and data deletion."""
