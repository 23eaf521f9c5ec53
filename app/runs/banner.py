"""Data for the banner on every survey page: the selected run's week and the state of any pending refit."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from sqlalchemy import Row, bindparam, func, select
from sqlalchemy.orm import Session, object_session

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.tables import Job
from fieldcast.app.runs.queries import is_refit_current
from fieldcast.app.runs.tables import RefitState, Run
from fieldcast.app.surveys.tables import SurveyRow

# Built once: every page executes it, and building a statement takes longer than executing it.
_WEEKLY_RUNS_QUERY = (
    select(func.max(Run.id).label("id"), Run.wave, Run.as_of_week)
    .filter_by(survey_id=bindparam("survey_id"), wave=bindparam("wave"))
    .group_by(Run.wave, Run.as_of_week)
    .order_by(func.max(Run.id).desc())
)


@dataclass(frozen=True)
class RunBanner:
    """The refit state and selectable runs of a survey."""

    refit_job: Job | None
    """The running or queued refit job; otherwise the latest one, if it failed or was cancelled."""
    no_forecast_reason: str | None
    current_run_id: int | None
    weekly_runs: Sequence[Row]
    """The latest run of each week of the selected wave, newest first."""


def load_run_banner(survey: SurveyRow, selected_run: Run | None) -> RunBanner:
    # Error pages are rendered after the request's session has closed.
    request_session = object_session(survey)
    with nullcontext(request_session) if request_session else begin_transaction() as session:
        refit_state = session.get(RefitState, survey.id)
        return RunBanner(
            refit_job=None if is_refit_current(session, survey) else _find_unfinished_refit(session, survey),
            no_forecast_reason=refit_state.obstacle if refit_state else None,
            current_run_id=refit_state.run_id if refit_state else None,
            weekly_runs=_list_wave_runs(session, selected_run) if selected_run else [],
        )


def _list_wave_runs(session: Session, run: Run) -> Sequence[Row]:
    return session.execute(_WEEKLY_RUNS_QUERY, {"survey_id": run.survey_id, "wave": run.wave}).all()


def _find_unfinished_refit(session: Session, survey: SurveyRow) -> Job | None:
    # Queued refits are deduplicated, so a running refit is always among the newest jobs.
    recent_jobs_query = select(Job).filter_by(kind="refit", survey_id=survey.id).order_by(Job.id.desc()).limit(5)
    refit_job = max(session.scalars(recent_jobs_query), key=lambda job: job.state == "running", default=None)
    return refit_job if refit_job and refit_job.state != "done" else None
