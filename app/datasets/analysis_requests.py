"""Lifecycle of weighting and area-estimation requests, which a worker computes for a wave or a dataset."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.core.errors import InvalidInputError, NotFoundError
from fieldcast.app.datasets.storage import delete_permanently, get_dataset
from fieldcast.app.datasets.tables import AnalysisRequest
from fieldcast.app.jobs.queue import cancel_job, enqueue_job, find_latest_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.queries import list_current_rows

DatasetId = Annotated[int | None, Field(ge=1, le=MAX_ROW_ID)]
OptionalId = Annotated[int | None, Query(ge=1, le=MAX_ROW_ID)]


class RequestStatus(BaseModel):
    """The source, options and job state of a request for weights or area estimates."""

    id: int
    wave: str | None
    dataset_id: int | None
    options: dict[str, Any]
    state: str = Field(description="queued, running, done, failed or cancelled.")
    progress: float
    step: str
    error: str | None = Field(description="For managers only.")
    data_changed: bool = Field(description="The survey's data or settings have changed since a wave was read.")
    created_at: datetime


def resolve_source_name(session: Session, access: Access, wave: str | None, dataset_id: int | None) -> str:
    """Return the name of the request's source. Exactly one of `wave` and `dataset_id` must be set, and exist."""
    if (wave is None) == (dataset_id is None):
        raise InvalidInputError(
            f"Exactly one of wave and dataset_id is required; got wave={wave!r}, dataset_id={dataset_id!r}.",
            reason="invalid-source",
        )
    if dataset_id:
        return get_dataset(session, access.survey.id, dataset_id).name
    if not list_current_rows(session, access.survey, "waves", wave=wave):
        raise NotFoundError(f"Wave '{wave}' does not exist in survey '{access.survey.name}'.", reason="wave-not-found")
    return str(wave)


def list_wave_choices(session: Session, access: Access) -> list[tuple[str, str]]:
    """Return the survey's waves as (value, label) pairs for a select field, newest first."""
    waves = sorted(list_current_rows(session, access.survey, "waves"), key=lambda row: row["start_date"], reverse=True)
    return [(row["wave"], row["wave"]) for row in waves]


def submit_request[RequestT: AnalysisRequest](session: Session, access: Access, row: RequestT) -> RequestT:
    """Store the request and enqueue its job."""
    row.survey_id, row.requested_by = access.survey.id, access.actor.name
    session.add(row)
    session.flush()
    enqueue_job(session, row.job_kind, row.survey_id, row.id)
    return row


def _can_view(access: Access, row: AnalysisRequest) -> bool:
    """Datasets, and therefore requests on them, are visible to managers only."""
    return row.survey_id == access.survey.id and (access.is_manager or row.wave is not None)


def list_requests[RequestT: AnalysisRequest](
    session: Session, access: Access, request_class: type[RequestT]
) -> list[RequestT]:
    rows = session.scalars(
        select(request_class).filter_by(survey_id=access.survey.id).order_by(request_class.id.desc())
    )
    return [row for row in rows if _can_view(access, row)]


def get_request[RequestT: AnalysisRequest](
    session: Session, access: Access, request_class: type[RequestT], request_id: int
) -> RequestT:
    row = session.get(request_class, request_id)
    if row is None or not _can_view(access, row):
        raise NotFoundError(
            f"There are no {request_class.noun} with id {request_id} in survey '{access.survey.name}'.",
            reason="request-not-found",
        )
    return row


def find_request_job(session: Session, row: AnalysisRequest) -> Job | None:
    return find_latest_job(session, row.job_kind, row.survey_id, row.id)


def get_request_state(session: Session, row: AnalysisRequest) -> str:
    return "done" if row.done else job.state if (job := find_request_job(session, row)) else "failed"


def has_data_changed(access: Access, row: AnalysisRequest) -> bool:
    """Return whether the survey's data version differs from the one that the request was computed on."""
    return row.data_version not in (None, access.survey.data_version)


def build_request_status(session: Session, access: Access, row: AnalysisRequest) -> dict[str, Any]:
    """Return the fields of `RequestStatus` for `row`."""
    job = None if row.done else find_request_job(session, row)
    return {
        **{name: getattr(row, name) for name in ("id", "wave", "dataset_id", "options", "created_at")},
        "state": get_request_state(session, row),
        "progress": job.progress if job else 1.0,
        "step": job.step if job else "",
        "error": job.error if job and access.is_manager else None,
        "data_changed": has_data_changed(access, row),
    }


def delete_request(session: Session, row: AnalysisRequest) -> None:
    """Cancel the request's open job, if any, and delete the request permanently."""
    if (job := find_request_job(session, row)) and job.is_active:
        cancel_job(session, job)
    delete_permanently(session, row)
