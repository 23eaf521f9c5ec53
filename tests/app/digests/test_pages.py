from urllib.parse import urlsplit

import pytest
from sqlalchemy import delete, select, update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.digests.pages import parse_address_list
from fieldcast.app.mail.outbox import enqueue_mail
from fieldcast.app.mail.tables import Mail
from fieldcast.app.surveys.service import get_survey
from tests.app.digests.helpers import (
    API_URL,
    PAGE_URL,
    add_recipients,
    enqueue_digests,
    extract_body_texts,
    send_digests,
)
from tests.support.errors import get_error_reason
from tests.support.web import assert_accessible


def test_unsubscribe_requires_post(users, smtp_server):
    def get_recipient_state():
        return users.manager.get(API_URL + "/recipients").json()[0]["state"]

    add_recipients(users, "client")
    message = send_digests(smtp_server)["client"]
    assert message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    path = urlsplit(message["List-Unsubscribe"].strip("<>")).path
    assert path in extract_body_texts(message)[0]
    assert (users.anonymous.get(path).status_code, get_recipient_state()) == (200, "subscribed")
    with begin_transaction() as session:
        session.execute(update(Mail).values(state="waiting", due_at=utc_now()))
    for body in ({"files": {"List-Unsubscribe": (None, "One-Click")}}, {"data": {"List-Unsubscribe": "One-Click"}}):
        assert (users.anonymous.post(path, follow_redirects=False, **body).status_code, get_recipient_state()) == (
            200,
            "unsubscribed",
        )
    assert len(smtp_server.flush_outbox()) == 1
    with begin_transaction() as session:
        session.execute(delete(Mail))
    enqueue_digests()
    assert users.manager.get(API_URL + "/log").json()["mails"] == []
    for route in ("/recipients", "/test"):
        response = users.manager.post(API_URL + route, json={"email": "client@example.org"})
        assert (response.status_code, get_error_reason(response)) == (409, "recipient-unsubscribed")
    users.anonymous.post(path, data={"again": "yes"})
    assert get_recipient_state() == "subscribed"
    response = users.anonymous.post("/unsubscribe/unknown")
    assert (response.status_code, get_error_reason(response)) == (404, "invalid-unsubscribe-link")


def test_test_email_matches_recipient_digest_and_does_not_replace_it(users, smtp_server):
    add_recipients(users, "supervisor")
    assert "Mail to supervisor@" in users.manager.post(PAGE_URL + "/test", data={"to": "supervisor@example.org"}).text
    enqueue_digests()
    test_message, weekly_message = smtp_server.flush_outbox()
    assert (test_message["Subject"], extract_body_texts(test_message)[0]) == (
        "[Test] " + weekly_message["Subject"],
        extract_body_texts(weekly_message)[0],
    )
    assert users.manager.post(PAGE_URL + "/test", data={"to": "outsider@example.org"}).status_code == 422


def test_mail_is_kept_with_notice_without_smtp(users):
    add_recipients(users, "manager")
    enqueue_digests()
    [mail] = users.manager.get(API_URL + "/log").json()["mails"]
    assert mail["state"] == "kept"
    for path in ("", "/outbox", f"/outbox/{mail['id']}"):
        assert "No mail server is set" in users.manager.get(PAGE_URL + path).text
    frame = users.manager.get(f"{PAGE_URL}/outbox/{mail['id']}?frame=1")
    assert ("data:image/png" in frame.text, "default-src 'none'" in frame.headers["Content-Security-Policy"]) == (
        True,
    ) * 2
    assert users.viewer.get(f"{PAGE_URL}/outbox/{mail['id']}").status_code == 403


def test_outbox_hides_secret_bodies_and_other_surveys_mail(sqlite, create_users, smtp_server):
    users = create_users("example")
    with begin_transaction() as session:
        mail_fields = {
            "kind": "invitation",
            "to": "new@example.org",
            "subject": "Join",
            "text": "s3cret",
            "html": "s3cret",
        }
        enqueue_mail(session, key="ours", is_secret=True, survey_id=get_survey(session, "example").id, **mail_fields)
        enqueue_mail(session, key="theirs", **mail_fields)
        survey_mail_id, other_mail_id = session.scalars(select(Mail.id).order_by(Mail.id))
    for outbox_url in ("/outbox", PAGE_URL + "/outbox"):
        for path in ("", "?download=delivery-log.csv", f"/{survey_mail_id}", f"/{survey_mail_id}?frame=1"):
            response = users.administrator.get(outbox_url + path)
            assert (response.status_code, "s3cret" in response.text) == (404 if "frame" in path else 200, False)
    assert "s3cret" in users.administrator.get(f"/outbox/{other_mail_id}").text
    assert users.manager.get(f"{PAGE_URL}/outbox/{other_mail_id}").status_code == 404
    assert users.manager.get("/outbox").status_code == 403


def test_api_manages_recipients_and_schedule_and_paginates_log(database, create_users):
    manager = create_users("example").manager
    assert manager.get(API_URL + "/schedule").json().items() >= {"weekday": "monday", "time": "07:00"}.items()
    assert (
        manager.put(API_URL + "/schedule", json={"weekday": "friday", "time": "16:30"})
        .json()["next_at"]
        .endswith("16:30:00Z")
    )
    assert manager.put(API_URL + "/schedule", json={"time": "25:00"}).status_code == 422
    recipient, duplicate_recipient = (
        manager.post(API_URL + "/recipients", json={"email": "Client@Example.org"}).json() for _ in range(2)
    )
    assert recipient == duplicate_recipient and (recipient["email"], recipient["role"]) == (
        "client@example.org",
        "viewer",
    )
    response = manager.post(API_URL + "/recipients", json={"email": "outsider@example.org"})
    assert (response.status_code, get_error_reason(response)) == (409, "recipient-has-no-access")
    assert (
        create_users("other").manager.delete(f"/api/v1/surveys/other/emails/recipients/{recipient['id']}").status_code
        == 404
    )
    response = manager.post(API_URL + "/test", json={"email": "client@example.org"})
    assert (response.status_code, get_error_reason(response)) == (409, "survey-has-no-run")
    assert "waits for the first forecast" in manager.get(PAGE_URL).text
    assert "nothing to preview" in manager.get(PAGE_URL + "/preview").text
    with begin_transaction() as session:
        survey_id = get_survey(session, "example").id
        for key in "abc":
            enqueue_mail(session, key=key, kind="notice", to="a@example.org", subject=key, text="", survey_id=survey_id)
    first_page = manager.get(API_URL + "/log?limit=2").json()
    second_page = manager.get(f"{API_URL}/log?limit=2&after={first_page['next']}").json()
    assert ([mail["subject"] for mail in first_page["mails"] + second_page["mails"]], second_page["next"]) == (
        list("cba"),
        None,
    )


def test_invalid_address_rejects_list_and_preserves_form(sqlite, create_users):
    manager = create_users("example").manager
    page = manager.post(PAGE_URL + "/recipients", data={"addresses": "one@example.org, two.example.org"})
    assert (page.status_code, "one@example.org, two.example.org</textarea>" in page.text) == (422, True)
    assert manager.get(API_URL + "/recipients").json() == []


@pytest.mark.parametrize(
    "text",
    [
        "a@example.org b@example.org",
        "a@example.org,\r\nb@example.org;",
        'Field, North <a@example.org>; "Desk, South" <b@example.org>',
        "a@example.org, Field Desk <b@example.org>",
        "'a@example.org' <a@example.org>, b@example.org",
    ],
)
def test_parse_address_list_accepts_typed_and_pasted_lists(text):
    assert parse_address_list(text) == ["a@example.org", "b@example.org"]


@pytest.mark.long
def test_email_and_price_settings_in_browser(users, smtp_server, start_server, open_page):
    page = open_page(start_server(with_worker=True), users.manager, PAGE_URL, is_mobile=True)
    page.get_by_role("button", name="Add everyone with a role").click()
    page.get_by_label("Day").select_option("tuesday")
    page.get_by_role("button", name="Save the schedule").click()
    page.get_by_text("to 3 addresses, is due on Tuesday").wait_for()
    assert_accessible(page)
    page.get_by_role("button", name="Send a test").click()
    page.get_by_text("The mail server accepted it").wait_for()
    frame = page.frame_locator("iframe")
    assert frame.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 1000
    assert frame.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")
    assert_accessible(page)

    page.goto("/surveys/example/settings/prices")
    page.get_by_label("Overhead on pay").fill("30")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Enter 10 or less.").wait_for()
    page.errors[:] = [error for error in page.errors if "status of 422" not in error]
    assert_accessible(page)
    page.get_by_label("Overhead on pay").fill("0.35")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("cell", name="35.0%").first.wait_for()
