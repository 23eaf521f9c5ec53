"""Enqueues and executes one job, as a subprocess that benchmarks/commands.py times."""

import sys
from datetime import timedelta
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access, Actor
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.jobs.child_process import execute_job
from fieldcast.app.jobs.executor import claim_job, record_outcome
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.registry import load_job_types
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ignore_progress

ACTOR_EMAIL = "manager@example.org"


def enqueue_benchmark_job(session: Session, kind: str, directory: Path, closed_wave: str) -> None:
    """Enqueue a job of type `kind`. Imports are local so that each type's start-up time is measured separately."""
    survey = session.scalars(select(SurveyRow)).one()
    access = Access(Actor(ACTOR_EMAIL, is_administrator=True), survey, "manager")
    if kind == "weights":
        from fieldcast.app.weights.service import WeightRequest, submit_weighting

        submit_weighting(session, access, WeightRequest(wave=closed_wave))
    elif kind == "areas":
        from fieldcast.app.areas.service import AreaRequest, submit_area_request
        from fieldcast.app.datasets.storage import store_dataset

        with (directory / "tables" / "population.csv").open("rb") as file:
            population = store_dataset(session, survey.id, "population.csv", file, ACTOR_EMAIL, "", [])
        columns = {"area": "psu", "outcome": "ever_married", "count": "people", "person": ["domain"]}
        submit_area_request(session, access, AreaRequest(wave=closed_wave, population_id=population.id, **columns))
    elif kind == "import":
        from fieldcast.app.imports.archives import list_source_files
        from fieldcast.app.imports.upload_storage import store_upload
        from fieldcast.app.records.tables import Import

        import_record = Import(survey_id=survey.id, made_by=ACTOR_EMAIL, state="queued")
        store_upload(session, import_record, list_source_files([directory / "week"]))
        enqueue_job(session, kind, survey.id, import_record.id)
    elif kind == "digest":
        from fieldcast.app.digests.recipients import add_recipient
        from fieldcast.app.digests.schedule import Schedule, save_schedule
        from fieldcast.app.digests.tables import DigestSchedule

        add_recipient(session, survey, ACTOR_EMAIL)
        save_schedule(session, survey, Schedule())
        session.execute(update(DigestSchedule).values(since=utc_now() - timedelta(days=8)))
        enqueue_job(session, kind, survey.id)
    else:
        enqueue_job(session, kind, survey.id)


def main(kind: str, directory: str, closed_wave: str) -> None:
    with begin_transaction() as session:
        enqueue_benchmark_job(session, kind, Path(directory), closed_wave)
        workflow_id = session.scalars(select(Job.ticket).filter_by(kind=kind, state="queued")).one()
    job = claim_job(workflow_id)
    assert job is not None
    job_type = load_job_types()[kind]
    record_outcome(job, job_type, outcome := execute_job(job.id, job_type, ignore_progress))
    assert outcome.result == "done", outcome.error


if __name__ == "__main__":
    main(*sys.argv[1:])
