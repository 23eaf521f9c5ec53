"""Outbox pages: per survey for managers, and installation-wide for administrators."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import NotFoundError
from fieldcast.app.jobs.queue import count_live_workers
from fieldcast.app.mail.delivery_log import (
    build_log_table,
    build_preview_response,
    get_mail,
    list_log_entries,
    to_log_entry,
)
from fieldcast.app.mail.outbox import is_retryable, is_smtp_configured, requeue_mail
from fieldcast.app.mail.tables import Mail
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import AdministratorActor, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page

router = APIRouter()
OUTBOX_PATH, SURVEY_OUTBOX_PATH = "/outbox", "/surveys/{survey}/emails/outbox"


@router.get(OUTBOX_PATH)
def show_outbox(request: Request, _: AdministratorActor, db: Db) -> Response:
    return _render_outbox(request, db, OUTBOX_PATH, None, "UTC")


@router.get(SURVEY_OUTBOX_PATH)
def show_survey_outbox(request: Request, access: ManagerAccess, db: Db) -> Response:
    return _render_outbox(
        request, db, build_page_url(request, "emails/outbox"), access.survey.id, access.survey.settings.timezone
    )


@router.get(OUTBOX_PATH + "/{mail_id}")
def show_mail(request: Request, _: AdministratorActor, db: Db, mail_id: RowId) -> Response:
    return _render_mail(request, db, OUTBOX_PATH, get_mail(db, mail_id, None))


@router.get(SURVEY_OUTBOX_PATH + "/{mail_id}")
def show_survey_mail(request: Request, access: ManagerAccess, db: Db, mail_id: RowId) -> Response:
    return _render_mail(request, db, build_page_url(request, "emails/outbox"), get_mail(db, mail_id, access.survey.id))


@router.post(OUTBOX_PATH + "/{mail_id}", name="Retry mail")
def retry_mail(_: AdministratorActor, db: Db, mail_id: RowId) -> Response:
    return _retry_and_redirect(db, OUTBOX_PATH, get_mail(db, mail_id, None))


@router.post(SURVEY_OUTBOX_PATH + "/{mail_id}", name="Retry survey mail")
def retry_survey_mail(request: Request, access: ManagerAccess, db: Db, mail_id: RowId) -> Response:
    return _retry_and_redirect(db, build_page_url(request, "emails/outbox"), get_mail(db, mail_id, access.survey.id))


def _render_outbox(request: Request, db: Session, outbox_url: str, survey_id: int | None, timezone: str) -> Response:
    entries = list_log_entries(db, survey_id)
    return render_page(
        request,
        "mail/outbox.html",
        table=build_log_table(entries, lambda mail_id: f"{outbox_url}/{mail_id}", timezone),
        delayed_entries=[entry for entry in entries if entry.state == "waiting" and entry.attempts],
        is_smtp_configured=is_smtp_configured(),
        worker_count=count_live_workers(db),
    )


def _render_mail(request: Request, db: Session, outbox_url: str, mail: Mail) -> Response:
    """Render the mail's detail page or, with `?frame=1`, its HTML body."""
    text, html = (None, None) if mail.secret else (mail.text, mail.html)
    if request.query_params.get("frame"):
        if html is None:
            raise NotFoundError(f"Mail {mail.id} has no HTML body that can be shown.", reason="mail-has-no-html")
        return build_preview_response(html, mail.chart)
    return render_page(
        request,
        "mail/mail.html",
        mail=to_log_entry(mail),
        events=mail.events,
        text=text,
        has_html=html is not None,
        is_retryable=is_retryable(mail),
        is_smtp_configured=is_smtp_configured(),
        worker_count=count_live_workers(db),
        outbox_url=outbox_url,
        now=utc_now(),
    )


def _retry_and_redirect(db: Session, outbox_url: str, mail: Mail) -> Response:
    requeue_mail(db, mail)
    return redirect_to(f"{outbox_url}/{mail.id}", "It will be tried again in a moment.")
