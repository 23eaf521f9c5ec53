"""Prometheus metrics. Job metrics are read from the database, so any web process reports for all workers."""

from prometheus_client import REGISTRY, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.jobs.queue import count_live_workers
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.tables import RefitState
from fieldcast.app.surveys.tables import SurveyRow


def render_metrics(session: Session) -> bytes:
    """Return the process's and the database's metrics in the Prometheus text format."""
    registry = CollectorRegistry()
    job_gauge = Gauge("fieldcast_jobs", "Jobs on record.", ["kind", "state"], registry=registry)
    for kind, state, job_count in session.execute(
        select(Job.kind, Job.state, func.count()).group_by(Job.kind, Job.state)
    ):
        job_gauge.labels(kind, state).set(job_count)
    oldest_queued_at = session.scalar(select(func.min(Job.created_at)).filter_by(state="queued"))
    survey_count_query = select(func.count()).select_from(SurveyRow)
    stale_count_query = survey_count_query.outerjoin(RefitState).where(
        func.coalesce(RefitState.data_version, 0) < SurveyRow.data_version
    )
    for name, description, value in (
        (
            "queue_wait_seconds",
            "Age of the oldest queued job.",
            (utc_now() - (oldest_queued_at or utc_now())).total_seconds(),
        ),
        ("workers", "Workers that are alive.", count_live_workers(session)),
        ("surveys", "Surveys.", session.scalars(survey_count_query).one()),
        (
            "surveys_behind",
            "Surveys whose results are older than their data.",
            session.scalars(stale_count_query).one(),
        ),
    ):
        Gauge(f"fieldcast_{name}", description, registry=registry).set(max(value, 0))
    return generate_latest(REGISTRY) + generate_latest(registry)
