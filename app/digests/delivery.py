"""Renders weekly and test digests and enqueues them in the outbox."""

from datetime import timedelta
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Access
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.urls import build_public_url
from fieldcast.app.digests.content import Digest, build_digest
from fieldcast.app.digests.recipients import (
    TEST_MAIL_KIND,
    WEEKLY_MAIL_KIND,
    find_recipient,
    find_recipient_access,
    format_audience,
    list_recipients,
    require_recipient_access,
)
from fieldcast.app.digests.schedule import ONE_WEEK, find_due_occurrence
from fieldcast.app.digests.tables import DigestSchedule, Recipient
from fieldcast.app.mail.addresses import normalize_email
from fieldcast.app.mail.outbox import enqueue_mail
from fieldcast.app.mail.tables import Mail
from fieldcast.app.runs.queries import find_current_run
from fieldcast.app.surveys.tables import SurveyRow

MIN_DIGEST_TTL = timedelta(hours=6)


def enqueue_weekly_digests(session: Session, survey: SurveyRow) -> None:
    """Enqueue the due digest for each recipient. Idempotent, even concurrently: keys hold survey, week and email."""
    schedule, run = session.get(DigestSchedule, survey.id), find_current_run(session, survey.id)
    if not (schedule and run and (occurrence := find_due_occurrence(schedule, survey.settings.timezone, utc_now()))):
        return
    recipient_accesses = [
        (recipient, access)
        for recipient in list_recipients(session, survey)
        if not recipient.unsubscribed_at
        and (access := find_recipient_access(session, survey, recipient.email, recipient))
    ]
    access_by_audience = {format_audience(access): access for _, access in recipient_accesses}
    digest_by_audience = {
        audience: build_digest(session, access, run) for audience, access in access_by_audience.items()
    }
    ttl = max(occurrence.due_at + ONE_WEEK - utc_now(), MIN_DIGEST_TTL)
    for recipient, access in recipient_accesses:
        key = f"weekly:{survey.id}:{occurrence.week_start}:{recipient.email}"
        _enqueue_digest(
            session, key, WEEKLY_MAIL_KIND, digest_by_audience[format_audience(access)], access, recipient, ttl
        )
    schedule.last_week, schedule.last_run_id = occurrence.week_start, run.id


def enqueue_test_digest(session: Session, survey: SurveyRow, address: str) -> Mail:
    """Enqueue the digest that `address` would receive, without marking the week as sent."""
    email, key = normalize_email(address), f"test:{uuid4().hex}"
    access = require_recipient_access(session, survey, email)
    if (run := find_current_run(session, survey.id)) is None:
        raise ConflictError(
            f"There is nothing to send until survey {survey.name!r} has a forecast.", reason="survey-has-no-run"
        )
    digest = build_digest(session, access, run).mark_as_test()
    _enqueue_digest(
        session, key, TEST_MAIL_KIND, digest, access, find_recipient(session, survey, email), MIN_DIGEST_TTL
    )
    return session.scalars(select(Mail).filter_by(key=key)).one()


def _enqueue_digest(
    session: Session, key: str, kind: str, digest: Digest, access: Access, recipient: Recipient | None, ttl: timedelta
) -> None:
    unsubscribe_url = build_public_url(f"/unsubscribe/{recipient.token}") if recipient else None
    enqueue_mail(
        session,
        key=key,
        kind=kind,
        survey_id=access.survey.id,
        to=access.actor.name,
        audience=format_audience(access),
        subject=digest.subject,
        text=digest.render_body("txt", unsubscribe_url),
        html=digest.render_body("html", unsubscribe_url),
        chart=digest.render_chart(),
        unsubscribe_url=unsubscribe_url,
        ttl=ttl,
    )
