"""Pages that list, cancel and retry jobs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from sqlalchemy import select

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.jobs import queue
from fieldcast.app.jobs.tables import ACTIVE_STATES, Job
from fieldcast.app.registry import load_job_types
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import AdministratorActor, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page

router = APIRouter()
PAGE_SIZE = 50


def get_target_job(request: Request, access: ManagerAccess, db: Db, job_id: RowId) -> Job:
    job = db.get(Job, job_id)
    if job is None or job.survey_id != access.survey.id:
        raise NotFoundError(f"Job {job_id} does not exist in survey {access.survey.name!r}.", reason="job-not-found")
    set_audit_detail(request, f"job {job.id} ({job.kind})")
    return job


TargetJob = Annotated[Job, Depends(get_target_job)]


@router.get("/surveys/{survey}/jobs")
def show_survey_jobs(request: Request, access: ManagerAccess, db: Db) -> Response:
    return _render_job_list(request, db, access.survey)


@router.get("/administration/jobs")
def show_all_jobs(request: Request, actor: AdministratorActor, db: Db) -> Response:
    return _render_job_list(request, db, None)


@router.post("/surveys/{survey}/jobs/{job_id}/cancel", name="Cancel job")
def cancel_job(request: Request, db: Db, job: TargetJob) -> Response:
    queue.cancel_job(db, job)
    return redirect_to(build_page_url(request, "jobs"), "The job is cancelled.")


@router.post("/surveys/{survey}/jobs/{job_id}/retry", name="Retry job")
def retry_job(request: Request, db: Db, job: TargetJob) -> Response:
    queue.retry_job(db, job, load_job_types().get(job.kind))
    return redirect_to(build_page_url(request, "jobs"), "The job is back in the queue.")


def _render_job_list(request: Request, db: Db, survey: SurveyRow | None) -> Response:
    is_listed = Job.kind.in_([job_type.kind for job_type in load_job_types().values() if job_type.is_listed]) | (
        Job.state != "done"
    )
    query = select(Job, SurveyRow.name).outerjoin(SurveyRow).where(is_listed)
    query = query if survey is None else query.where(Job.survey_id == survey.id)
    # Two queries, because ordering by "active first" would sort the entire job history.
    query, active_ids = (
        query.order_by(Job.id.desc()),
        db.scalars(select(Job.id).where(Job.state.in_(ACTIVE_STATES))).all(),
    )
    jobs = list(db.execute(query.where(Job.id.in_(active_ids)).limit(PAGE_SIZE)))
    jobs += db.execute(query.where(Job.id.not_in(active_ids)).limit(PAGE_SIZE - len(jobs)))
    latest_id_by_subject = {
        (job.survey_id, job.kind, job.subject_id): job.id for job, _ in sorted(jobs, key=lambda row: row[0].id)
    }
    return render_page(
        request,
        "jobs/list.html" if "HX-Request" in request.headers else "jobs/jobs.html",
        jobs=jobs,
        latest_job_ids=set(latest_id_by_subject.values()),
        job_types=load_job_types(),
        worker_count=queue.count_live_workers(db),
        now=utc_now(),
    )
