"""The API route for a wave's weekly summary."""

from fastapi import APIRouter

from fieldcast.app.overview.summary import WeekSummary, build_week_summary
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun

router = APIRouter(prefix=WAVE_PATH, tags=["Overview"])


@router.get(
    "/overview", operation_id="read_overview_api_v1_surveys__survey__waves__wave__overview_get", name="Read overview"
)
def get_overview(db: Db, run: WaveRun, access: ReaderAccess) -> WeekSummary:
    """Progress against target and budget with its forecast, the data's age, missing timesheets and open alerts."""
    return build_week_summary(db, access, run)
