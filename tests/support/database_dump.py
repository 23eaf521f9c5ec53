"""Reads the whole database, for before-and-after comparisons."""

from sqlalchemy import select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.operations.backups import list_backup_tables
from fieldcast.app.registry import load_metadata


def dump_tables():
    """Return the rows, by table name, of every table that a backup includes."""
    with begin_transaction() as session:
        return {
            table.name: session.execute(select(table).order_by(*table.primary_key)).all()
            for table in list_backup_tables(load_metadata())
        }
