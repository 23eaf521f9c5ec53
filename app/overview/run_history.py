"""Lists the weeks that have a stored run, paginated by wave."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fieldcast.app.runs.tables import Run

WAVES_PER_PAGE = 8


def load_run_history_page(
    session: Session, survey_id: int, cursor: int
) -> tuple[dict[str, dict[int, int]], int | None]:
    """Return `{wave: {week: run id}}` for waves whose latest run id is below `cursor`, and the next page's cursor."""
    latest_id = func.max(Run.id)
    waves_query = (
        select(Run.wave, latest_id).filter_by(survey_id=survey_id).group_by(Run.wave).having(latest_id < cursor)
    )
    rows = session.execute(waves_query.order_by(latest_id.desc()).limit(WAVES_PER_PAGE + 1)).all()
    run_ids_by_wave: dict[str, dict[int, int]] = {wave: {} for wave, _ in rows[:WAVES_PER_PAGE]}
    weeks_query = (
        select(Run.wave, Run.as_of_week, latest_id).filter_by(survey_id=survey_id).where(Run.wave.in_(run_ids_by_wave))
    )
    for wave, week, run_id in session.execute(weeks_query.group_by(Run.wave, Run.as_of_week).order_by(Run.as_of_week)):
        run_ids_by_wave[wave][week] = run_id
    return run_ids_by_wave, rows[-2][1] if len(rows) > WAVES_PER_PAGE else None


def find_next_wave_run(session: Session, run: Run) -> Run | None:
    """The week-0 run of an upcoming wave, if the refit that produced `run` stored one."""
    same_refit_query = select(Run).filter_by(survey_id=run.survey_id, data_version=run.data_version, as_of_week=0)
    return session.scalar(same_refit_query.where(Run.wave != run.wave).limit(1))
