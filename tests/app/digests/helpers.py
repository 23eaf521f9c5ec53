"""Helpers that subscribe recipients, trigger the weekly digest and read its bodies."""

import re
from datetime import timedelta
from html import unescape

from sqlalchemy import update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.digests.schedule import enqueue_due_digest_jobs
from fieldcast.app.digests.tables import DigestSchedule
from tests.support.web import run_queued_jobs

PAGE_URL, API_URL = "/surveys/example/emails", "/api/v1/surveys/example/emails"


def add_recipients(users, *names):
    response = users.manager.post(
        PAGE_URL + "/recipients", data={"addresses": ", ".join(f"{name}@example.org" for name in names)}
    )
    assert response.status_code == 200


def make_digest_due():
    with begin_transaction() as session:
        session.execute(update(DigestSchedule).values(since=utc_now() - timedelta(weeks=3), last_week=None))


def enqueue_digests():
    make_digest_due()
    enqueue_due_digest_jobs()
    assert [job.error for job in run_queued_jobs() if job.state != "done"] == []


def send_digests(smtp_server):
    """Send the due digests and return the messages by the local part of their recipient."""
    enqueue_digests()
    return {message["To"].partition("@")[0]: message for message in smtp_server.flush_outbox()}


def extract_body_texts(message):
    """Return the plain text and the HTML's text, with whitespace collapsed."""
    plain, html = (message.get_body((kind,)).get_content() for kind in ("plain", "html"))
    return [" ".join(text.split()) for text in (plain, unescape(re.sub(r"<[^>]*>", " ", html)))]
