"""Applies pending Alembic migrations when the database is opened."""

from importlib.resources import files

from sqlalchemy import Connection, Engine, inspect, text

from fieldcast.app.core.errors import ConflictError

MIGRATION_LOCK_ID = 0xF1E1DCA5


def list_revisions() -> list[str]:
    """Return the revision ids in order, parsed from file names to avoid importing Alembic."""
    scripts = (files("fieldcast.migrations") / "versions").iterdir()
    return sorted(script.name.split("_")[0] for script in scripts if script.name[0].isdigit())


def upgrade_schema(engine: Engine) -> None:
    """Migrate to the latest revision. Raises `ConflictError` if a newer Fieldcast wrote the database."""
    with engine.connect() as connection:
        current_revision = _read_current_revision(connection)
    if current_revision == list_revisions()[-1]:
        return
    if current_revision is not None and current_revision not in list_revisions():
        raise ConflictError(
            f"The database has schema revision {current_revision}, and this Fieldcast supports up to "
            f"{list_revisions()[-1]}. Upgrade Fieldcast to open it.",
            reason="newer-schema",
        )

    from alembic import command
    from alembic.config import Config

    with engine.begin() as connection:
        is_sqlite = engine.dialect.name == "sqlite"
        if is_sqlite:
            # SQLite alters a table by copying and dropping it, and the drop would cascade to child tables.
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        # The lock serialises processes that start concurrently; only the first has migrations to apply.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK_ID})"
        )
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "fieldcast.migrations:")
        command.upgrade(config, "head")
    engine.dispose()


def _read_current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))
