"""API routes for a wave's interviewers and teams."""

from fastapi import APIRouter

from fieldcast.app.interviewers import summaries
from fieldcast.app.runs.redaction import get_visible_member
from fieldcast.app.web.permissions import ReaderAccess
from fieldcast.app.web.run_dependencies import WAVE_PATH, WaveRun

router = APIRouter(prefix=WAVE_PATH, tags=["Interviewers"])


@router.get(
    "/interviewers",
    operation_id="list_interviewers_api_v1_surveys__survey__waves__wave__interviewers_get",
    name="List interviewers",
)
def list_interviewers(run: WaveRun, access: ReaderAccess, team: str = "") -> summaries.StaffSummary:
    """Hours against forecast and contract, adjusted productivity and phase-two load, by interviewer and team."""
    return summaries.summarize_staff(run, access, team)


@router.get(
    "/interviewer",
    operation_id="read_interviewer_api_v1_surveys__survey__waves__wave__interviewer_get",
    name="Read interviewer",
)
def get_interviewer(run: WaveRun, access: ReaderAccess, id: str) -> summaries.InterviewerDetail:
    """One interviewer, week by week."""
    return summaries.build_interviewer_detail(run, access, get_visible_member(access, run, id))
