"""Temporary storage of uploaded files. They can contain personal data, so they are deleted once imported."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from sqlalchemy import delete, func, insert, select, text
from sqlalchemy.orm import Session

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.imports.archives import SourceFile
from fieldcast.app.imports.limits import MEGABYTE, enforce_limit
from fieldcast.app.imports.tables import UploadChunk
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from fieldcast.app.records.tables import Import

CHUNK_BYTES = 4 * MEGABYTE
UPLOAD_TTL = timedelta(days=1)


@contextmanager
def spool_uploads(files: Sequence[tuple[str | None, BinaryIO]]) -> Iterator[list[SourceFile]]:
    """Copy uploads to temporary files. Client file names are deduplicated labels and are never used as paths."""
    enforce_limit("files", len(files), "The upload")
    with TemporaryDirectory(prefix="fieldcast-") as directory:
        sources: dict[str, SourceFile] = {}
        for number, (client_name, stream) in enumerate(files, 1):
            name = "".join(filter(str.isprintable, re.split(r"[/\\]", client_name or "")[-1]))[-200:] or "file"
            name = f"({number}) {name}" if name in sources else name
            with (path := Path(directory) / str(number)).open("wb") as output:
                shutil.copyfileobj(stream, output)
            sources[name] = SourceFile(name, path)
        yield list(sources.values())


def store_upload(session: Session, import_row: Import, sources: Sequence[SourceFile]) -> None:
    """Insert `import_row` and store the contents of `sources` as `UploadChunk` rows."""
    session.add(import_row)
    session.flush()
    position = 0
    for source in sources:
        with source.path.open("rb") as file:
            for _ in range(0, source.path.stat().st_size or 1, CHUNK_BYTES):
                chunk = {
                    "position": (position := position + 1),
                    "file_name": source.name,
                    "data": file.read(CHUNK_BYTES),
                }
                session.execute(
                    insert(UploadChunk).values(import_id=import_row.id, survey_id=import_row.survey_id, **chunk)
                )


@contextmanager
def open_stored_upload(session: Session, import_row: Import) -> Iterator[list[SourceFile]]:
    """Reassemble the stored chunks of `import_row` into temporary files."""
    query = select(UploadChunk.position, UploadChunk.file_name).filter_by(import_id=import_row.id)
    if not (chunks := session.execute(query.order_by(UploadChunk.position)).all()):
        raise ConflictError(
            f"The files of import {import_row.id} have been deleted. Upload them again.", reason="upload-deleted"
        )
    with TemporaryDirectory(prefix="fieldcast-") as directory:
        sources: dict[str, SourceFile] = {}
        for position, name in chunks:
            source = sources.setdefault(name, SourceFile(name, Path(directory) / str(position)))
            with source.path.open("ab") as output:
                output.write(
                    session.scalars(
                        select(UploadChunk.data).filter_by(import_id=import_row.id, position=position)
                    ).one()
                )
        yield list(sources.values())


def enable_secure_delete(session: Session) -> None:
    """Make SQLite overwrite deleted bytes, which otherwise remain in the database file's free pages."""
    if session.get_bind().dialect.name == "sqlite":
        session.execute(text("PRAGMA secure_delete = ON"))


def discard_upload(session: Session, import_row: Import) -> None:
    enable_secure_delete(session)
    session.execute(delete(UploadChunk).filter_by(import_id=import_row.id))


def discard_stale_uploads() -> None:
    """Delete unconfirmed drafts, and the files of failed jobs, that are older than `UPLOAD_TTL`."""
    queued_import_ids = select(Job.subject_id).where(Job.kind == "import", Job.state.in_(ACTIVE_STATES))
    has_files = Import.id.in_(select(func.distinct(UploadChunk.import_id)))
    with begin_transaction() as session:
        stale_query = select(Import).where(
            has_files, Import.created_at < utc_now() - UPLOAD_TTL, Import.id.not_in(queued_import_ids)
        )
        for import_row in session.scalars(stale_query).all():
            discard_upload(session, import_row)
            if import_row.state == "draft":
                session.delete(import_row)
            else:
                import_row.state, import_row.error = "failed", "The import did not finish. Upload the files again."
