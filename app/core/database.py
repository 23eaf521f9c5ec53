"""Engine, sessions and declarative base for SQLite and Postgres."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, ClassVar

from sqlalchemy import JSON, URL, DateTime, Dialect, Engine, MetaData, TypeDecorator, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import DeclarativeBase, Session

from fieldcast.app.core.errors import ServiceUnavailableError
from fieldcast.app.core.settings import ensure_data_directory, get_settings

SQLITE_BUSY_TIMEOUT_SECONDS = 120
MAX_ROW_ID = 2**31 - 1


class UtcDateTime(TypeDecorator[datetime]):
    """Timezone-aware datetime, stored as naive UTC because SQLite has no time zone type."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    """Declarative base of all ORM tables, with deterministic constraint names for migrations."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {datetime: UtcDateTime, dict[str, Any]: JSON, list[Any]: JSON}


def utc_now() -> datetime:
    return datetime.now(UTC)


def get_database_url() -> URL:
    """Return the configured database URL, or that of the default SQLite file, which is created if missing."""
    if (configured_url := get_settings().database_url) is None:
        path = ensure_data_directory().resolve() / "fieldcast.sqlite"
        # Mode 0600, because an existing data directory may be readable by others. Only a new file is opened:
        # closing a descriptor of a live database would release SQLite's locks.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
        return URL.create("sqlite", database=str(path))
    url = make_url(configured_url)
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


@cache
def get_engine() -> Engine:
    """Return the process-wide engine, migrating the schema on first use."""
    from fieldcast.app.core.migrations import upgrade_schema

    engine = create_database_engine(get_database_url())
    try:
        upgrade_schema(engine)
    except OperationalError as error:
        raise ServiceUnavailableError(
            f"Cannot open the database: {error.orig}", reason="database-unreachable"
        ) from None
    return engine


def create_database_engine(url: URL) -> Engine:
    """Create an engine with the pool options or pragmas for the backend of `url`. Does not migrate."""
    if url.get_backend_name() != "sqlite":
        # Overflow connections are closed after use, so a small pool would reconnect on every burst of requests.
        pool_options = {"pool_size": 20, "max_overflow": 25, "pool_use_lifo": True, "pool_pre_ping": True}
        return create_engine(url, hide_parameters=True, **pool_options)
    engine = create_engine(
        url, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}, max_overflow=-1, hide_parameters=True
    )

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


@contextmanager
def begin_transaction() -> Iterator[Session]:
    """Yield a session that commits when the block exits, and rolls back if it raises."""
    with Session(get_engine(), expire_on_commit=False) as session:
        yield session
        session.commit()


@contextmanager
def begin_consistent_read() -> Iterator[Session]:
    """Yield a read-only session with snapshot isolation, unaffected by concurrent imports."""
    with Session(get_engine()) as session:
        if get_engine().dialect.name == "sqlite":
            session.connection().exec_driver_sql("BEGIN")
        else:
            session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
        yield session


def build_upsert(table: Any) -> sqlite.Insert | postgresql.Insert:
    """Return the dialect's INSERT for `table`, which has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return (sqlite if get_engine().dialect.name == "sqlite" else postgresql).insert(table)
