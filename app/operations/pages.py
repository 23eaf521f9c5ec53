"""Data deletion pages, the readiness probe and the API documentation page."""

from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError

from fieldcast.app.accounts.audit import record_audit_entry, skip_audit
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.formatting import format_date
from fieldcast.app.jobs.queue import count_live_workers
from fieldcast.app.operations import deletion
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import Access, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page

router = APIRouter()
public_router = APIRouter()


def require_confirmation(access: ManagerAccess, confirm: Annotated[str, Form()] = "") -> Access:
    """Require a manager who has typed the survey's name in the `confirm` field."""
    if confirm.strip() != access.survey.name:
        raise InvalidInputError(
            f"Type the survey's name, {access.survey.name}, to confirm. Nothing was deleted.",
            reason="confirmation-mismatch",
        )
    return access


ConfirmedAccess = Annotated[Access, Depends(require_confirmation)]


@router.get("/surveys/{survey}/deletion")
def show_deletion(request: Request, access: ManagerAccess, db: Db) -> Response:
    end_date_by_wave = deletion.list_ended_waves(db, access.survey)
    wave_options = [
        (end_date + timedelta(days=1), f"{wave}, which ended on {format_date(end_date)}")
        for wave, end_date in end_date_by_wave.items()
    ]
    return render_page(request, "operations/deletion.html", wave_options=wave_options)


@router.post("/surveys/{survey}/deletion/cases", name="Erase case data")
def erase_case_data(request: Request, access: ConfirmedAccess, db: Db, before: Annotated[date, Form()]) -> Response:
    summary = deletion.erase_cases(db, access.survey, before)
    warning = _commit_and_vacuum(request, access, db, "Erase case data", summary)
    return redirect_to(build_page_url(request, "deletion"), f"{warning} Erased {summary}.".strip())


@router.post("/surveys/{survey}/deletion/survey", name="Delete survey")
def delete_survey(request: Request, access: ConfirmedAccess, db: Db) -> Response:
    deletion.delete_survey(db, access.survey)
    warning = _commit_and_vacuum(request, access, db, "Delete survey")
    return redirect_to("/", f"The survey {access.survey.name} is deleted. {warning}".strip())


def _commit_and_vacuum(request: Request, access: Access, db: Db, action: str, detail: str = "") -> str:
    """Commit the audit entry with the deletion, because the vacuum can take minutes or fail. Return any warning."""
    record_audit_entry(db, access.actor.name, access.survey, action, detail)
    skip_audit(request)
    db.commit()
    return deletion.vacuum_database()


@public_router.get("/readyz")
def get_readiness() -> Response:
    try:
        with begin_transaction() as session:
            return JSONResponse({"status": "ok", "worker": count_live_workers(session) > 0})
    except SQLAlchemyError:
        return JSONResponse({"status": "no database"}, 503)


@public_router.get("/docs")
def show_api_documentation(request: Request) -> Response:
    return render_page(request, "operations/api_docs.html")
