"""Stores a refit's runs atomically."""

from typing import NamedTuple

from sqlalchemy import column, delete, insert, inspect, select, table
from sqlalchemy.orm import Session

from fieldcast.app.core.code_version import compute_code_version
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.runs.tables import RefitState, Run, RunArtifact
from fieldcast.app.surveys.service import lock_survey
from fieldcast.app.surveys.tables import SurveyRow

MAX_RUNS_PER_WEEK = 3


class PendingRun(NamedTuple):
    """A computed run and its serialised artifacts, not yet stored."""

    run: Run
    artifacts: dict[str, bytes]


def store_runs(
    survey_id: int, data_version: int, pending_runs: list[PendingRun], no_forecast_reason: str | None = None
) -> None:
    """Store `pending_runs` and make the last one the current run; if there are none, the current run is unchanged."""
    with begin_transaction() as session:
        lock_survey(session, session.get_one(SurveyRow, survey_id))
        refit_state = _get_or_create_refit_state(session, survey_id)
        # A job can run twice, and one presumed dead can finish after its replacement.
        if refit_state.data_version >= data_version:
            return
        for run, artifacts in pending_runs:
            session.add(run)
            session.flush()
            session.execute(
                insert(RunArtifact),
                [{"run_id": run.id, "name": name, "body": body} for name, body in artifacts.items()],
            )
            refit_state.run_id = run.id
            _delete_superseded_runs(session, run)
        refit_state.data_version = data_version
        refit_state.code_version = compute_code_version()
        refit_state.obstacle = no_forecast_reason
        session.add(refit_state)


def invalidate_running_refits(session: Session, survey: SurveyRow) -> None:
    """Prevent refits that read the current `data_version` from storing runs. Requires the survey's lock."""
    refit_state = _get_or_create_refit_state(session, survey.id)
    refit_state.data_version = survey.data_version
    session.add(refit_state)


def enqueue_refits_after_upgrade() -> int:
    """Queue a refit of each survey last fitted by other code, and return their count.

    `data_version` of the survey is unchanged, so weights and area estimates do not become stale.
    """
    with begin_transaction() as session:
        outdated_query = (
            select(SurveyRow).join(RefitState).where(RefitState.code_version.is_distinct_from(compute_code_version()))
        )
        surveys = session.scalars(outdated_query.order_by(SurveyRow.id)).all()
        for survey in surveys:
            lock_survey(session, survey)
            refit_state = _get_or_create_refit_state(session, survey.id)
            # Only one version back, so that a refit which read older, possibly erased, rows is still refused.
            refit_state.data_version = min(refit_state.data_version, survey.data_version - 1)
            enqueue_job(session, "refit", survey.id)
    return len(surveys)


def _get_or_create_refit_state(session: Session, survey_id: int) -> RefitState:
    return session.get(RefitState, survey_id) or RefitState(survey_id=survey_id, data_version=-1)


def _delete_superseded_runs(session: Session, run: Run) -> None:
    """Delete all but the newest `MAX_RUNS_PER_WEEK` runs of `run`'s week, unless another table references them."""
    same_week_query = select(Run.id).filter_by(survey_id=run.survey_id, wave=run.wave, as_of_week=run.as_of_week)
    superseded_ids = set(session.scalars(same_week_query.order_by(Run.id.desc()).offset(MAX_RUNS_PER_WEEK)))
    if not superseded_ids:
        return
    # The database's own foreign keys include those of packages that this process has not imported.
    for (_, table_name), foreign_keys in inspect(session.connection()).get_multi_foreign_keys().items():
        for foreign_key in foreign_keys:
            if foreign_key["referred_table"] == Run.__tablename__ and table_name != RunArtifact.__tablename__:
                run_id = table(table_name, column(foreign_key["constrained_columns"][0])).c[0]
                superseded_ids -= set(session.scalars(select(run_id).where(run_id.in_(superseded_ids))))
    session.execute(delete(Run).where(Run.id.in_(superseded_ids)))
