from datetime import timedelta

import pytest
from sqlalchemy import update

from fieldcast.app.accounts.one_time_links import create_admin_sign_in_url, create_setup_url
from fieldcast.app.accounts.tables import BrowserSession, OneTimeLink, RateLimitAttempt
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.settings import get_settings
from tests.support.accounts import (
    PASSWORD,
    extract_welcome_path,
    is_signed_in,
    read_audit_log,
    set_test_password,
    sign_in,
)
from tests.support.errors import raises_reason
from tests.support.web import create_client, run_cli

VIEWER_EMAIL = "viewer@example.org"


def test_setup_link_creates_administrator_once(database):
    link, second_link = (create_setup_url("http://localhost") for _ in range(2))
    owner, form = create_client(), {"email": "Owner@Example.org", "password": PASSWORD}
    assert "administrator" in owner.get(link).text
    assert owner.post(link, data=form | {"password": "short"}).status_code == 422
    assert owner.post(link, data=form, follow_redirects=False).status_code == 303
    assert "owner@example.org" in owner.get("/administration").text
    assert [create_client().post(used_link, data=form).status_code for used_link in (link, second_link)] == [404, 404]
    assert create_setup_url("http://localhost") is None
    assert sign_in("owner@example.org")[1].status_code == 303


@pytest.mark.parametrize("password", ["", "administrator", PASSWORD])
def test_bootstrap_account_rejects_every_password(sqlite, password):
    create_setup_url("http://localhost")
    assert sign_in("administrator@localhost", password)[1].status_code == 422


def test_demo_link_signs_in_only_first_browser(sqlite):
    link, browser = create_admin_sign_in_url("http://localhost", "/administration/tokens"), create_client()
    for _ in range(2):
        assert browser.get(link).url.path == "/administration/tokens"
    assert create_client().get(link).status_code == 404
    assert create_client().get(create_admin_sign_in_url("http://localhost", "/account")).url.path == "/account"
    assert "Your email address" in browser.post("/account/claim").text


def test_one_time_link_is_bound_to_purpose(sqlite):
    assert create_client().get(create_setup_url("").replace("welcome", "enter")).status_code == 404
    assert create_client().get(create_admin_sign_in_url("").replace("enter", "welcome")).status_code == 404


def test_expired_links_and_sessions_are_rejected(users):
    link = create_admin_sign_in_url("")
    with begin_transaction() as session:
        for table in (OneTimeLink, BrowserSession):
            session.execute(update(table).values(expires_at=utc_now()))
    assert create_client().get(link).status_code == 404
    assert not is_signed_in(users.manager)


def test_sign_in_redirects_to_requested_page(users):
    set_test_password(VIEWER_EMAIL)
    assert 'value="/account?a=1"' in users.anonymous.get("/account?a=1").text
    client, response = sign_in(" Viewer@Example.org ", next="/account?a=1")
    assert response.headers["Location"] == "/account?a=1"
    assert is_signed_in(client)


@pytest.mark.parametrize("next_url", ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org"])
def test_sign_in_rejects_open_redirect(sqlite, next_url):
    set_test_password(VIEWER_EMAIL)
    assert sign_in(VIEWER_EMAIL, next=next_url)[1].headers["Location"] == "/"


def test_wrong_password_and_unknown_email_get_same_response(sqlite):
    set_test_password(VIEWER_EMAIL)
    wrong_password_response, unknown_email_response = (
        sign_in(VIEWER_EMAIL, "not the password")[1],
        sign_in("nobody@example.org")[1],
    )
    assert (wrong_password_response.status_code, wrong_password_response.text.replace("viewer", "nobody")) == (
        unknown_email_response.status_code,
        unknown_email_response.text,
    )
    assert [entry[::2] for entry in read_audit_log()] == [(VIEWER_EMAIL, "Failed sign-in")]


def test_ten_failed_attempts_lock_account_for_15_minutes(database):
    for email in (VIEWER_EMAIL, "other@example.org"):
        set_test_password(email)
    assert [sign_in(VIEWER_EMAIL, f"guess {index}")[1].status_code for index in range(11)] == [422] * 10 + [429]
    assert sign_in(VIEWER_EMAIL.upper())[1].status_code == 429
    assert sign_in("other@example.org")[1].status_code == 303
    with begin_transaction() as session:
        session.execute(update(RateLimitAttempt).values(at=utc_now() - timedelta(minutes=15)))
    assert sign_in(VIEWER_EMAIL)[1].status_code == 303


def test_attempts_are_rate_limited_per_ip(sqlite, monkeypatch):
    monkeypatch.setattr("fieldcast.app.accounts.passwords.MAX_ATTEMPTS_PER_IP", 3)
    assert [sign_in(f"person{index}@example.org")[1].status_code for index in range(4)] == [422, 422, 422, 429]


def test_successful_sign_ins_are_not_rate_limited(sqlite):
    set_test_password(VIEWER_EMAIL)
    assert {sign_in(VIEWER_EMAIL)[1].status_code for _ in range(12)} == {303}


def test_sign_out_revokes_session(users):
    same_session_client = create_client(users.viewer.session_secret)
    users.viewer.post("/sign-out")
    assert not is_signed_in(same_session_client)


@pytest.mark.parametrize("path", ["/account/sign-out-everywhere", "/account/password"])
def test_sign_out_everywhere_and_password_change_revoke_other_sessions(users, path):
    set_test_password(VIEWER_EMAIL)
    other_client, _ = sign_in(VIEWER_EMAIL)
    assert users.viewer.post(path, data={"current": PASSWORD, "password": "quite another phrase"}).status_code == 200
    assert not is_signed_in(other_client)
    assert is_signed_in(users.viewer) == (path == "/account/password")
    assert is_signed_in(users.manager)


def test_password_change_requires_current_password(users):
    set_test_password(VIEWER_EMAIL)
    assert (
        users.viewer.post("/account/password", data={"current": "no", "password": "quite another one"}).status_code
        == 422
    )
    assert sign_in(VIEWER_EMAIL)[1].status_code == 303


def test_password_reset_emails_only_existing_accounts_and_revokes_sessions(users, smtp_server):
    set_test_password(VIEWER_EMAIL)
    forged_headers = {"X-Forwarded-Host": "elsewhere.example", "Host": "127.0.0.9"}
    known_email_response, unknown_email_response = (
        create_client().post("/forgot-password", data={"email": email}, headers=forged_headers, follow_redirects=False)
        for email in (VIEWER_EMAIL, "nobody@example.org")
    )
    assert known_email_response.headers == unknown_email_response.headers
    [mail] = smtp_server.flush_outbox()
    text = mail.get_body(["plain"]).get_content()
    assert (mail["To"], "127.0.0.9" in text, "elsewhere" in text) == (VIEWER_EMAIL, False, False)
    create_client().post(extract_welcome_path(text), data={"password": "quite another phrase"}, follow_redirects=False)
    assert not is_signed_in(users.viewer)
    assert [sign_in(VIEWER_EMAIL, password)[1].status_code for password in (PASSWORD, "quite another phrase")] == [
        422,
        303,
    ]


def test_password_reset_is_rate_limited(users, smtp_server):
    status_codes = [
        users.anonymous.post("/forgot-password", data={"email": VIEWER_EMAIL}).status_code for _ in range(4)
    ]
    assert (status_codes, len(smtp_server.flush_outbox())) == ([200, 200, 200, 429], 3)


def test_user_commands_restore_administrator_access(sqlite):
    link = run_cli("user", "add", "owner@example.org", "--administrator").stdout
    owner = create_client()
    owner.post(extract_welcome_path(link), data={"password": PASSWORD}, follow_redirects=False)
    assert owner.get("/administration").url.path == "/administration"
    assert owner.get(extract_welcome_path(run_cli("user", "link", "owner@example.org").stdout)).status_code == 200


def test_password_sign_in_can_be_disabled(sqlite, override_settings):
    set_test_password(VIEWER_EMAIL)
    link = create_setup_url("")
    override_settings(password_sign_in="false")
    assert (sign_in(VIEWER_EMAIL)[1].status_code, create_client().get(link).status_code) == (403, 403)
    assert 'type="password"' not in create_client().get("/sign-in").text


def test_database_stores_no_plaintext_secret(users):
    link = create_setup_url("")
    unused_link_secret = create_admin_sign_in_url("").split("/")[2].split("?")[0]
    create_client().post(link, data={"password": PASSWORD}, follow_redirects=False)
    database_bytes = b"".join(path.read_bytes() for path in get_settings().home.glob("fieldcast.sqlite*"))
    secrets = [PASSWORD, unused_link_secret, users.manager.session_secret, users.manager.headers["Authorization"][-30:]]
    assert b"$argon2id$" in database_bytes
    assert [secret for secret in secrets if secret.encode() in database_bytes] == []


def test_bootstrap_account_cannot_get_role_or_invitation(sqlite, create_users):
    create_setup_url("")
    form = {"email": "Administrator@localhost", "role": "viewer"}
    assert create_users("study").manager.post("/surveys/study/people", data=form).status_code == 422
    with raises_reason(InvalidInputError, "bootstrap-account"):
        run_cli("user", "link", "administrator@localhost")


def test_setup_link_is_invalid_once_administrator_exists(sqlite):
    link = create_setup_url("")
    invitation = extract_welcome_path(run_cli("user", "add", "owner@example.org", "--administrator").stdout)
    assert create_client().get(link).status_code == 200
    create_client().post(invitation, data={"password": PASSWORD})
    assert create_client().get(link).status_code == 404
