"""Backup and restore. A backup of either backend is a gzipped SQLite database, so migrations also upgrade backups."""

import gzip
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

from sqlalchemy import URL, Engine, MetaData, Table, delete, func, inspect, select, update
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
from fieldcast.app.accounts.tables import ApiToken, BrowserSession, OneTimeLink, RateLimitAttempt, User
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL
from fieldcast.app.core.database import Base, begin_consistent_read, begin_transaction, create_database_engine, utc_now
from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.app.core.migrations import upgrade_schema
from fieldcast.app.core.settings import ensure_data_directory
from fieldcast.app.digests.tables import DigestSchedule
from fieldcast.app.jobs.queue import count_live_workers
from fieldcast.app.jobs.tables import ACTIVE_STATES, Heartbeat, Job, ScheduledTaskRequest, generate_workflow_id
from fieldcast.app.mail.tables import Mail
from fieldcast.app.operations.table_copy import copy_tables
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.formatting import format_count

EXCLUDED_TABLES = {
    table.__tablename__ for table in (RateLimitAttempt, BrowserSession, OneTimeLink, Heartbeat, ScheduledTaskRequest)
}


class RestoreResult(NamedTuple):
    """The number of restored surveys, and the names of the tokens that the restore revoked."""

    survey_count: int
    revoked_token_names: list[str]


def write_backup(destination: BinaryIO, metadata: MetaData) -> int:
    """Write a consistent snapshot of the running installation to `destination`, and return the survey count."""
    with _create_temporary_database() as (path, backup_engine):
        upgrade_schema(backup_engine)
        with begin_consistent_read() as source, Session(backup_engine) as target:
            copy_tables(source.connection(), target.connection(), list_backup_tables(metadata))
            # A pending invitation or reset link would grant access to the source installation.
            target.connection().exec_driver_sql("PRAGMA secure_delete = ON")
            target.execute(delete(Mail).where(Mail.secret))
            survey_count = _count_rows(target, SurveyRow)
            target.commit()
        backup_engine.dispose()
        with path.open("rb") as database_file, gzip.GzipFile("", "wb", 1, destination) as gzip_file:
            shutil.copyfileobj(database_file, gzip_file)
    with begin_transaction() as session:
        record_audit_entry(session, CLI_ACTOR_NAME, None, "Back up")
    return survey_count


def restore_backup(
    backup: BinaryIO, metadata: MetaData, replace: bool = False, keep_tokens: bool = False
) -> RestoreResult:
    """Atomically replace the installation's data with the backup's.

    A token may have been revoked after the backup, so without `keep_tokens` only those that still exist are restored.
    """
    with begin_transaction() as session:
        _validate_restore_target(session, replace)
    with open_backup(backup) as backup_engine:
        upgrade_schema(backup_engine)
        with backup_engine.connect() as source, begin_transaction() as target:
            live_token_hashes = target.scalars(select(ApiToken.secret_hash)).all()
            disabled_emails = target.scalars(select(User.email).where(User.disabled)).all()
            for table in reversed(metadata.sorted_tables):
                target.execute(delete(table))
            copy_tables(source, target.connection(), list_backup_tables(metadata))
            target.execute(update(User).where(User.email.in_(disabled_emails)).values(disabled=True))
            delete_unknown_tokens = (
                delete(ApiToken).where(ApiToken.secret_hash.not_in(live_token_hashes)).returning(ApiToken.name)
            )
            revoked_token_names = [] if keep_tokens else sorted(target.scalars(delete_unknown_tokens))
            for job_id in target.scalars(select(Job.id).where(Job.state.in_(ACTIVE_STATES))).all():
                target.execute(
                    update(Job).filter_by(id=job_id).values(state="queued", attempts=0, ticket=generate_workflow_id())
                )
            # Digests that were due after the backup have probably been sent already.
            target.execute(update(DigestSchedule).values(since=utc_now()))
            record_audit_entry(target, CLI_ACTOR_NAME, None, "Restore a backup")
            return RestoreResult(_count_rows(target, SurveyRow), revoked_token_names)


@contextmanager
def open_backup(backup: BinaryIO) -> Iterator[Engine]:
    """Yield an engine on a temporary copy of the backup, without migrating its schema."""
    with _create_temporary_database() as (path, backup_engine):
        try:
            with gzip.GzipFile(fileobj=backup, mode="rb") as gzip_file, path.open("wb") as database_file:
                shutil.copyfileobj(gzip_file, database_file)
            is_valid_backup = {"alembic_version", "surveys", "audit_entries"} <= set(
                inspect(backup_engine).get_table_names()
            )
        except gzip.BadGzipFile, EOFError, zlib.error, DatabaseError:
            is_valid_backup = False
        if not is_valid_backup:
            raise InvalidInputError(
                f"{getattr(backup, 'name', 'The input')} is not a Fieldcast backup, or it is corrupt or truncated. "
                "Nothing was changed.",
                reason="invalid-backup",
            )
        yield backup_engine


def list_backup_tables(metadata: MetaData) -> list[Table]:
    return [table for table in metadata.sorted_tables if table.name not in EXCLUDED_TABLES]


def _validate_restore_target(session: Session, replace: bool) -> None:
    if worker_count := count_live_workers(session):
        raise ConflictError(
            f"This installation has {format_count(worker_count, 'running worker')}. "
            "Stop the server and its workers, then restore.",
            reason="worker-running",
        )
    user_count = session.scalars(select(func.count()).where(User.email != BOOTSTRAP_ADMIN_EMAIL)).one()
    survey_count = _count_rows(session, SurveyRow)
    if not replace and (user_count or survey_count):
        raise ConflictError(
            f"This installation has {format_count(survey_count, 'survey')} and {format_count(user_count, 'account')}. "
            "Add --replace to discard them for the backup's.",
            reason="installation-not-empty",
        )


def _count_rows(session: Session, table: type[Base]) -> int:
    return session.scalars(select(func.count()).select_from(table)).one()


@contextmanager
def _create_temporary_database() -> Iterator[tuple[Path, Engine]]:
    # The data directory is private and on disk; the system's temporary directory may be neither.
    with TemporaryDirectory(prefix="backup-", dir=ensure_data_directory()) as directory:
        path = Path(directory) / "backup.sqlite"
        engine = create_database_engine(URL.create("sqlite", database=str(path)))
        try:
            yield path, engine
        finally:
            engine.dispose()
