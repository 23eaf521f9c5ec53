"""The job types that fit a survey's models: the refit, the backtest that follows it, and tuning."""

from sqlalchemy.orm import Session

from fieldcast.app.accounts.notifications import send_failure_notice
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.job_types import JobType
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.quality import enqueue_quality_check
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.runs.studies import BACKTEST, store_study
from fieldcast.models.progress import ProgressCallback


def run_refit_job(job: Job, progress: ProgressCallback) -> None:
    from fieldcast.app.pipeline.refit import refit_survey

    assert job.survey_id is not None
    needs_backtest = refit_survey(job.survey_id, progress)
    with begin_transaction() as session:
        enqueue_quality_check(session, job.survey_id)
        if needs_backtest:
            enqueue_job(session, "backtest", job.survey_id)


def run_backtest_job(job: Job, progress: ProgressCallback) -> None:
    from fieldcast.app.pipeline.evaluation import backtest_survey

    assert job.survey_id is not None
    inputs = load_inputs(job.survey_id)
    result = backtest_survey(inputs, progress)
    with begin_transaction() as session:
        store_study(session, job.survey_id, BACKTEST, inputs.data_version, result)


def run_tuning_job(job: Job, progress: ProgressCallback) -> None:
    from fieldcast.app.pipeline.evaluation import tune_survey

    assert job.survey_id is not None
    tune_survey(load_inputs(job.survey_id), progress)


def _notify_refit_failure(session: Session, job: Job, error: str) -> None:
    advice = "Your data are safe, and the pages still show the last good run."
    send_failure_notice(session, job, error, headline="the forecast could not be updated", advice=advice)


REFIT_JOB = JobType("refit", "Refit", run_refit_job, on_failure=_notify_refit_failure)
BACKTEST_JOB = JobType("backtest", "Backtest", run_backtest_job, queue="background")
TUNING_JOB = JobType("tuning", "Tuning", run_tuning_job, queue="long")
