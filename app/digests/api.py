"""API routes for the digest's schedule, recipients, test email and delivery log."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.core.database import MAX_ROW_ID
from fieldcast.app.digests.delivery import enqueue_test_digest
from fieldcast.app.digests.recipients import (
    RecipientResponse,
    add_recipient,
    build_recipient_response,
    list_recipients,
    remove_recipient,
)
from fieldcast.app.digests.schedule import Schedule, ScheduleResponse, load_schedule, save_schedule
from fieldcast.app.mail.delivery_log import MAX_LOG_ENTRIES, DeliveryLogEntry, list_log_entries, to_log_entry
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import ManagerAccess

router = APIRouter(prefix="/surveys/{survey}/emails", tags=["Weekly email"])


class EmailAddressRequest(BaseModel):
    email: str


@dataclass(frozen=True)
class DeliveryLogPage:
    mails: list[DeliveryLogEntry]
    next: int | None


@router.get(
    "/schedule", operation_id="email_schedule_api_v1_surveys__survey__emails_schedule_get", name="Email schedule"
)
def get_email_schedule(access: ManagerAccess, db: Db) -> ScheduleResponse:
    return load_schedule(db, access.survey)


@router.put(
    "/schedule",
    operation_id="change_email_schedule_api_v1_surveys__survey__emails_schedule_put",
    name="Change email schedule",
)
def update_email_schedule(request: Request, access: ManagerAccess, db: Db, schedule: Schedule) -> ScheduleResponse:
    save_schedule(db, access.survey, schedule)
    set_audit_detail(request, str(schedule))
    return load_schedule(db, access.survey)


@router.get(
    "/recipients",
    operation_id="email_recipients_api_v1_surveys__survey__emails_recipients_get",
    name="Email recipients",
)
def list_email_recipients(access: ManagerAccess, db: Db) -> list[RecipientResponse]:
    return [build_recipient_response(db, access.survey, recipient) for recipient in list_recipients(db, access.survey)]


@router.post(
    "/recipients",
    operation_id="add_email_recipient_api_v1_surveys__survey__emails_recipients_post",
    status_code=201,
    name="Add email recipient",
)
def add_email_recipient(
    request: Request, access: ManagerAccess, db: Db, address: EmailAddressRequest
) -> RecipientResponse:
    """An account gets what its role may see, and an address with no account what a viewer may."""
    recipient = add_recipient(db, access.survey, address.email)
    set_audit_detail(request, recipient.email)
    return build_recipient_response(db, access.survey, recipient)


@router.delete(
    "/recipients/{recipient_id}",
    operation_id="remove_email_recipient_api_v1_surveys__survey__emails_recipients__recipient_id__delete",
    status_code=204,
    name="Remove email recipient",
)
def remove_email_recipient(request: Request, access: ManagerAccess, db: Db, recipient_id: RowId) -> None:
    set_audit_detail(request, remove_recipient(db, access.survey, recipient_id))


@router.post(
    "/test",
    operation_id="send_test_email_api_v1_surveys__survey__emails_test_post",
    status_code=202,
    name="Send test email",
)
def send_test_email(request: Request, access: ManagerAccess, db: Db, address: EmailAddressRequest) -> DeliveryLogEntry:
    """Queue the mail that this address would get. It does not count as the week's."""
    mail = enqueue_test_digest(db, access.survey, address.email)
    set_audit_detail(request, mail.recipient)
    return to_log_entry(mail)


@router.get("/log", operation_id="email_log_api_v1_surveys__survey__emails_log_get", name="Email log")
def list_email_log(
    access: ManagerAccess,
    db: Db,
    limit: Annotated[int, Query(ge=1, le=MAX_LOG_ENTRIES)] = 100,
    after: Annotated[int | None, Query(ge=1, le=MAX_ROW_ID, description="The last page's `next`.")] = None,
) -> DeliveryLogPage:
    """What became of each of the survey's mails, newest first."""
    entries = list_log_entries(db, access.survey.id, limit + 1, after)
    return DeliveryLogPage(entries[:limit], entries[limit - 1].id if len(entries) > limit else None)
