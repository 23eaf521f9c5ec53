"""FastAPI dependencies that resolve the run a request refers to."""

from typing import Annotated

from fastapi import Depends, Query, Request

from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.core.errors import NoRunError, NotFoundError
from fieldcast.app.runs.queries import find_current_run, find_latest_run
from fieldcast.app.runs.tables import Run
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ReaderAccess


def get_selected_run(
    request: Request, access: ReaderAccess, db: Db, run: Annotated[str, Query(pattern=r"^\d{0,9}$")] = ""
) -> Run:
    """For pages: the run whose id is in `?run=`, or else the current run."""
    selected_run = db.get(Run, int(run)) if run else find_current_run(db, access.survey.id)
    if run and (selected_run is None or selected_run.survey_id != access.survey.id):
        raise NotFoundError(f"Run {run} does not exist in survey {access.survey.name!r}.", reason="run-not-found")
    if selected_run is None:
        raise NoRunError(f"Survey {access.survey.name!r} has no forecast yet.", reason="survey-has-no-run")
    request.state.run = selected_run
    return selected_run


def get_wave_run(
    wave: str,
    access: ReaderAccess,
    db: Db,
    week: Annotated[int | None, Query(ge=0, le=MAX_ROW_ID, description="A past week, as its run showed it.")] = None,
) -> Run:
    """For the API: the latest run of the wave in the path, optionally as of `week`."""
    if not wave.isprintable() or (run := find_latest_run(db, access.survey.id, wave, week)) is None:
        time_phrase = "yet" if week is None else f"as of week {week}"
        raise NoRunError(
            f"Wave {wave!r} has no stored run {time_phrase}. An import queues one, which a worker carries out.",
            reason="wave-has-no-run",
        )
    return run


SelectedRun = Annotated[Run, Depends(get_selected_run)]
WaveRun = Annotated[Run, Depends(get_wave_run)]
WAVE_PATH = "/surveys/{survey}/waves/{wave:path}"
