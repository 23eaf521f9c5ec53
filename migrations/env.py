"""Alembic's entry point: Fieldcast passes its connection, and the `alembic` command opens one."""

from typing import Literal

from alembic import context
from sqlalchemy import Connection

from fieldcast.app.core.database import UtcDateTime, create_database_engine, get_database_url
from fieldcast.app.registry import load_metadata


def render_moment(kind: str, item: object, _: object) -> str | Literal[False]:
    # A migration must keep its meaning when the application's types change.
    return "sa.DateTime()" if kind == "type" and isinstance(item, UtcDateTime) else False


def migrate(connection: Connection) -> None:
    context.configure(connection, target_metadata=load_metadata(), render_as_batch=True, render_item=render_moment)
    with context.begin_transaction():
        context.run_migrations()


if "connection" in context.config.attributes:
    migrate(context.config.attributes["connection"])
else:
    with create_database_engine(get_database_url()).begin() as opened:
        migrate(opened)
