"""The htmx endpoint that reports a refit's progress."""

from fastapi import APIRouter, Request, Response

from fieldcast.app.runs.banner import load_run_banner
from fieldcast.app.web.permissions import ReaderAccess
from fieldcast.app.web.rendering import render_page

router = APIRouter()


@router.get("/surveys/{survey}/refit")
def show_refit_progress(request: Request, access: ReaderAccess) -> Response:
    """Polled during a refit; responds with `HX-Refresh` when it ends, so that the page reloads."""
    refit_job = load_run_banner(access.survey, None).refit_job
    if refit_job is None or refit_job.state not in ("queued", "running"):
        return Response(status_code=204, headers={"HX-Refresh": "true"})
    return render_page(request, "runs/refit_progress.html", refit_job=refit_job)
