"""Helpers for signing in and for reading users and the audit log."""

import re

from sqlalchemy import select

from fieldcast.app.accounts import passwords
from fieldcast.app.accounts.tables import AuditEntry
from fieldcast.app.accounts.users import ensure_user, get_user
from fieldcast.app.core.database import begin_transaction
from tests.support.web import create_client

PASSWORD = "four plain unrelated words"


def set_test_password(email):
    with begin_transaction() as session:
        ensure_user(session, email).password_hash = passwords.PASSWORD_HASHER.hash(PASSWORD)


def sign_in(email, password=PASSWORD, **form_fields):
    """Post the sign-in form from a new client, and return the client and the response."""
    client = create_client()
    return client, client.post(
        "/sign-in", data={"email": email, "password": password, **form_fields}, follow_redirects=False
    )


def is_signed_in(client):
    return client.get("/account", follow_redirects=False).status_code == 200


def get_user_id(email):
    with begin_transaction() as session:
        return get_user(session, email).id


def extract_welcome_path(text):
    return re.search(r"/welcome/[\w-]+", text)[0]


def read_audit_log():
    with begin_transaction() as session:
        entries = session.scalars(select(AuditEntry).order_by(AuditEntry.id))
        return [(entry.actor, entry.survey_name, entry.action, entry.detail) for entry in entries]
