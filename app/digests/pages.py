"""Pages for the digest's recipients, schedule, preview and unsubscribe link."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import record_audit_entry, set_audit_detail
from fieldcast.app.accounts.roles import Role, list_members
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import AppError, NotFoundError
from fieldcast.app.digests.content import build_digest
from fieldcast.app.digests.delivery import enqueue_test_digest
from fieldcast.app.digests.recipients import add_recipient, build_recipient_response, list_recipients, remove_recipient
from fieldcast.app.digests.schedule import WEEKDAYS, Schedule, load_schedule, save_schedule
from fieldcast.app.digests.tables import Recipient
from fieldcast.app.jobs.queue import count_live_workers
from fieldcast.app.mail.delivery_log import build_preview_response
from fieldcast.app.mail.outbox import is_smtp_configured
from fieldcast.app.records.queries import list_team_names
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import Access, ManagerAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page

router = APIRouter(prefix="/surveys/{survey}/emails")
public_router = APIRouter(prefix="/unsubscribe/{token}")
LongFormText = Annotated[str, Form(max_length=20_000)]


@router.get("")
def show_email_settings(request: Request, access: ManagerAccess, db: Db) -> Response:
    return _render_email_settings(request, db, access)


@router.post("/recipients", name="Add email recipients")
def add_email_recipients(request: Request, access: ManagerAccess, db: Db, addresses: LongFormText = "") -> Response:
    try:
        added_emails = [
            add_recipient(db, access.survey, address).email for address in parse_address_list(addresses) or [""]
        ]
    except AppError as error:
        db.rollback()
        return _render_email_settings(request, db, access, {"addresses": error.detail}, addresses=addresses)
    set_audit_detail(request, ", ".join(added_emails))
    subject_phrase = (
        f"{added_emails[0]} gets" if len(set(added_emails)) == 1 else f"{len(set(added_emails))} addresses get"
    )
    return redirect_to(build_page_url(request, "emails"), f"{subject_phrase} the weekly email from now on.")


@router.post("/recipients/{recipient_id}/remove", name="Remove email recipient")
def remove_email_recipient(request: Request, access: ManagerAccess, db: Db, recipient_id: RowId) -> Response:
    set_audit_detail(request, email := remove_recipient(db, access.survey, recipient_id))
    return redirect_to(build_page_url(request, "emails"), f"{email} is off the list.")


@router.post("/schedule", name="Change email schedule")
def update_email_schedule(
    request: Request,
    access: ManagerAccess,
    db: Db,
    weekday: LongFormText = "",
    time: LongFormText = "",
    enabled: LongFormText = "",
) -> Response:
    form_values = {"enabled": bool(enabled), "weekday": weekday, "time": time}
    try:
        schedule = Schedule.model_validate(form_values)
    except ValidationError:
        return _render_email_settings(
            request, db, access, {"schedule": "Choose a day, and a time such as 07:00."}, **form_values
        )
    save_schedule(db, access.survey, schedule)
    set_audit_detail(request, str(schedule))
    return redirect_to(build_page_url(request, "emails"), "The schedule is saved.")


@router.post("/test", name="Send test email")
def send_test_email(request: Request, access: ManagerAccess, db: Db, to: LongFormText = "") -> Response:
    try:
        mail = enqueue_test_digest(db, access.survey, to)
    except AppError as error:
        return _render_email_settings(request, db, access, {"to": error.detail}, to=to)
    set_audit_detail(request, mail.recipient)
    return redirect_to(build_page_url(request, f"emails/outbox/{mail.id}"))


@router.get("/preview")
def show_digest_preview(
    request: Request,
    access: ManagerAccess,
    db: Db,
    reader: Annotated[str, Query(pattern=r"^(manager|viewer|supervisor:.+)$")] = "manager",
    frame: bool = False,
) -> Response:
    """Render the preview page or, with `?frame=1`, the digest's HTML body."""
    run, (role_name, _, team) = find_current_run(db, access.survey.id), reader.partition(":")
    role: Role = "supervisor" if team else "viewer" if role_name == "viewer" else "manager"
    digest = build_digest(db, Access(access.actor, access.survey, role, team or None), run) if run else None
    if digest and frame:
        return build_preview_response(digest.render_body("html"), digest.render_chart())
    teams = list_team_names(db, access.survey)
    audience_labels = {"manager": "A manager", "viewer": "A viewer, or someone with no account"}
    audience_labels |= {f"supervisor:{team}": f"The supervisor of team {team}" for team in teams}
    return render_page(request, "digests/preview.html", digest=digest, audience_labels=audience_labels, audience=reader)


@public_router.get("")
def show_unsubscribe(request: Request, db: Db, token: str) -> Response:
    """Render the confirmation form. GET changes nothing, because mail scanners prefetch links."""
    return _render_unsubscribe(request, db, _get_recipient_by_token(db, token))


@public_router.post("", name="Unsubscribe")
def update_subscription(request: Request, db: Db, token: str, again: LongFormText = "") -> Response:
    """Handle RFC 8058 one-click unsubscribe, which sends no cookie and forbids a redirect; `again` resubscribes."""
    recipient = _get_recipient_by_token(db, token)
    if bool(again) == (recipient.unsubscribed_at is not None):
        recipient.unsubscribed_at = None if again else utc_now()
        action = "Subscribe to the weekly email" if again else "Unsubscribe from the weekly email"
        record_audit_entry(db, recipient.email, db.get(SurveyRow, recipient.survey_id), action)
    return _render_unsubscribe(request, db, recipient)


def parse_address_list(text: str) -> list[str]:
    """Split a typed list, or one pasted from a mail client: `Name <address>; Other, Name <address>`."""
    addresses: list[str] = []
    for entry in re.findall(r"[^;\n>]+>?", text):
        before_bracket, bracket, bracketed_address = entry.partition("<")
        words = before_bracket.replace(",", " ").split()
        # The text before a bracket is a display name, which may repeat the address in quotes.
        addresses += [word for word in words if not bracket or ("@" in word and word[0] not in "\"'")]
        addresses += [bracketed_address.removesuffix(">")] if bracket else []
    return addresses


def _render_email_settings(
    request: Request, db: Session, access: Access, errors: dict[str, str] | None = None, **form_values: Any
) -> Response:
    survey, schedule = access.survey, load_schedule(db, access.survey)
    recipients = [build_recipient_response(db, survey, recipient) for recipient in list_recipients(db, survey)]
    recipient_emails = {recipient.email for recipient in recipients}
    return render_page(
        request,
        "digests/settings.html",
        422 if errors else 200,
        schedule=schedule,
        is_overdue=schedule.next_at is not None and schedule.next_at <= utc_now(),
        weekdays=[(weekday, weekday.capitalize()) for weekday in WEEKDAYS],
        recipients=recipients,
        unlisted_emails=[
            member.actor.name for member in list_members(db, survey) if member.actor.name not in recipient_emails
        ],
        has_run=find_current_run(db, survey.id) is not None,
        is_smtp_configured=is_smtp_configured(),
        worker_count=count_live_workers(db),
        errors=errors or {},
        form_values=schedule.model_dump() | {"addresses": "", "to": access.actor.name} | form_values,
    )


def _get_recipient_by_token(db: Session, token: str) -> Recipient:
    recipient = db.scalar(select(Recipient).filter_by(token=token)) if token.isprintable() else None
    if recipient is None:
        raise NotFoundError(
            "This link belongs to no list. If the email still comes, use the link in the latest one.",
            reason="invalid-unsubscribe-link",
        )
    return recipient


def _render_unsubscribe(request: Request, db: Session, recipient: Recipient) -> Response:
    survey = db.get_one(SurveyRow, recipient.survey_id)
    return render_page(request, "digests/unsubscribe.html", recipient=recipient, survey_name=survey.name)
