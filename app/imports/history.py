"""Queries and summaries of a survey's imports, for pages, commands and the API."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.imports.reports import FileReport
from fieldcast.app.jobs.queue import find_latest_job
from fieldcast.app.records.tables import Import
from fieldcast.app.surveys.tables import SurveyRow

COUNT_NAMES = ("added", "changed", "unchanged", "duplicate", "held_back", "skipped", "removed")
REPORTS_ADAPTER = TypeAdapter(list[FileReport])


@dataclass(frozen=True)
class ImportView:
    """An import's state, progress and per-file reports."""

    import_id: int
    title: str
    state: Literal["draft", "queued", "running", "done", "failed", "undone"]
    made_by: str
    created_at: datetime
    changed: bool
    """Whether it changed any row or setting. Only then is a refit queued."""
    progress: float
    step: str
    error: str | None
    files: list[FileReport]
    settings_changed: list[str]
    undone_by: str | None
    undone_at: datetime | None

    def sum_count(self, count_name: str) -> int:
        return sum(getattr(report, count_name) for report in self.files)


def get_import(session: Session, survey: SurveyRow, import_id: int) -> Import:
    if (import_row := session.scalar(select(Import).filter_by(survey_id=survey.id, id=import_id))) is None:
        raise NotFoundError(f"Import {import_id} does not exist in survey '{survey.name}'.", reason="import-not-found")
    return import_row


def list_import_views(session: Session, survey: SurveyRow, before_id: int | None, limit: int) -> list[ImportView]:
    """Return up to `limit` imports with an id below `before_id`, newest first."""
    query = select(Import).filter_by(survey_id=survey.id).where(Import.id < (before_id or 2**31 - 1))
    return [
        build_import_view(session, import_row)
        for import_row in session.scalars(query.order_by(Import.id.desc()).limit(limit)).all()
    ]


def build_import_view(session: Session, import_row: Import) -> ImportView:
    """Build the view of `import_row`. A queued import takes its state and progress from its job."""
    state, error, progress, step = import_row.state, import_row.error, float(import_row.state != "draft"), ""
    if state == "queued" and (job := find_latest_job(session, "import", import_row.survey_id, import_row.id)):
        state = {"running": "running", "failed": "failed", "cancelled": "failed"}.get(job.state, "queued")
        progress, step = job.progress, job.step
        error = job.error or ("The import was cancelled." if job.state == "cancelled" else None)
    return ImportView(
        import_row.id,
        import_row.title,
        state,  # type: ignore[arg-type]
        import_row.made_by,
        import_row.created_at,
        import_row.changed,
        progress,
        step,
        error,
        REPORTS_ADAPTER.validate_python(import_row.files),
        list_changed_settings(import_row.settings_changes),
        import_row.undone_by,
        import_row.undone_at,
    )


def list_changed_settings(changes: Iterable[list[Any]]) -> list[str]:
    """Return the display names of the settings whose value differs in `changes`."""
    section_labels = {"layouts": "kept mappings", "outcomes": "outcome codes"}
    return list(
        dict.fromkeys(
            section_labels.get(path[0], ".".join(path))
            for path, old_value, new_value in changes
            if old_value != new_value
        )
    )


def format_undo_message(import_id: int, has_changed: bool) -> str:
    unchanged_note = " Nothing changed, since other imports give the same rows or have corrected them."
    return f"Import {import_id} is undone.{'' if has_changed else unchanged_note}"


def format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count)


def iter_summary_lines(view: ImportView) -> Iterator[str]:
    for report in view.files:
        counts = format_counts({name: getattr(report, name) for name in COUNT_NAMES}) or "none"
        yield f"{report.file}: {report.read:,} rows of {report.table}: {counts}." if report.table else f"{report.file}:"
        yield from (f"  {note}" for note in report.notes)
        yield from (f"  Held back: {row_error}" for row_error in report.faults)
    if view.settings_changed:
        yield f"Settings changed: {', '.join(view.settings_changed)}."
    yield f"Stored as import {view.import_id}." if view.changed else "Nothing was new, so nothing changed."


def list_imports_with_held_rows(session: Session, survey: SurveyRow) -> list[ImportView]:
    """Return the ten most recent completed imports that have held-back rows."""
    query = select(Import).filter_by(survey_id=survey.id, state="done").where(Import.held_rows.is_not(None))
    return [
        build_import_view(session, import_row)
        for import_row in session.scalars(query.order_by(Import.id.desc()).limit(10)).all()
    ]
