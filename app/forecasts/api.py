"""API routes for hours forecasts, backtests and tuning."""

from typing import Annotated

from fastapi import APIRouter, Query

from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.runs.artifacts import ForecastSpan
from fieldcast.app.runs.redaction import load_redacted_backtest, load_redacted_forecast
from fieldcast.app.runs.studies import load_tuning
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.results import Tuning
from fieldcast.models.plans.cost_forecast import Forecast

router = APIRouter(tags=["Forecasts"])


@router.get(
    WAVE_PATH + "/forecast",
    operation_id="read_forecast_api_v1_surveys__survey__waves__wave__forecast_get",
    name="Read forecast",
)
def get_forecast(
    access: ReaderAccess,
    run: WaveRun,
    span: Annotated[
        ForecastSpan, Query(description="The phase-two weeks still ahead, or every week left.")
    ] = "phase-two",
) -> Forecast:
    """Each interviewer's hours and cost, by the model in the survey's settings."""
    return load_redacted_forecast(access, run, span)


@router.get(
    "/surveys/{survey}/backtest",
    operation_id="read_backtest_api_v1_surveys__survey__backtest_get",
    name="Read backtest",
)
def get_backtest(access: ReaderAccess, db: Db) -> Backtest:
    """Each model's forecast accuracy on the survey's earlier waves. Updated after each refit."""
    if (backtest := load_redacted_backtest(db, access)) is None:
        raise NotFoundError(
            f"Survey {access.survey.name!r} has no backtest yet. One follows each refit.", reason="backtest-not-found"
        )
    return backtest


@router.get(
    "/surveys/{survey}/tuning", operation_id="read_tuning_api_v1_surveys__survey__tuning_get", name="Read tuning"
)
def get_tuning(access: ReaderAccess, db: Db) -> Tuning:
    """The BART models' priors as chosen on earlier waves, with every setting tried."""
    if (tuning := load_tuning(db, access.survey.id)) is None:
        raise NotFoundError(
            f"The models of survey {access.survey.name!r} have not been tuned. Start a tuning job first.",
            reason="tuning-not-found",
        )
    return tuning


@router.post(
    "/surveys/{survey}/tuning",
    operation_id="start_tuning_api_v1_surveys__survey__tuning_post",
    status_code=202,
    name="Start tuning",
)
def start_tuning(access: ManagerAccess, db: Db) -> dict[str, int]:
    """Enqueue a tuning job and return its `job_id`."""
    return {"job_id": enqueue_job(db, "tuning", access.survey.id).id}
