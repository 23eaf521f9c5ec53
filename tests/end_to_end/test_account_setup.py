"""First-run setup, invitation and API token in a browser, under the CSP. Any console error fails the test."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.jobs.tables import Job
from tests.support.accounts import PASSWORD, extract_welcome_path
from tests.support.web import assert_accessible

pytestmark = pytest.mark.long


def test_setup_invitation_and_api_token_in_browser(example_survey, start_server, open_page):
    server, survey_url = start_server(), f"/surveys/{example_survey.name}"
    owner_page = open_page(server, path=extract_welcome_path(server.log_path.read_text()))
    assert_accessible(owner_page)
    owner_page.get_by_label("Your email address").fill("owner@example.org")
    owner_page.get_by_label("New password").fill(PASSWORD)
    owner_page.get_by_role("button", name="Save and sign in").click()
    expect(owner_page.get_by_text("Your password is set.")).to_be_visible()

    owner_page.goto(f"{survey_url}/people")
    owner_page.get_by_label("Email address").fill("colleague@example.org")
    owner_page.get_by_role("button", name="Give this role").click()
    colleague_page = open_page(server, path=owner_page.locator("#invitation").inner_text(), is_mobile=True)
    colleague_page.get_by_label("New password").fill(PASSWORD)
    colleague_page.get_by_role("button", name="Save and sign in").click()
    colleague_page.get_by_role("button", name="Menu").click()
    colleague_page.get_by_role("button", name="Sign out").click()
    colleague_page.goto(f"{survey_url}/hours")
    assert_accessible(colleague_page)
    colleague_page.get_by_label("Email address").fill("colleague@example.org")
    colleague_page.get_by_label("Password").fill(PASSWORD)
    colleague_page.get_by_role("button", name="Sign in").click()
    colleague_page.locator(".chart[data-drawn] svg").first.wait_for()

    with begin_transaction() as session:
        job = enqueue_job(session, "tuning", example_survey.id)
    owner_page.goto(f"{survey_url}/jobs")
    with begin_transaction() as session:
        session.execute(update(Job).filter_by(id=job.id).values(state="running", step="Halfway", started_at=utc_now()))
    owner_page.get_by_text("Halfway").wait_for()
    owner_page.locator(f"#cancel-{job.id}").click()
    expect(owner_page.get_by_text("The job is cancelled.")).to_be_visible()
    for path in (
        f"{survey_url}/jobs",
        f"{survey_url}/people",
        f"{survey_url}/deletion",
        "/administration",
        "/administration/audit",
        "/account",
    ):
        owner_page.goto(path)
        assert_accessible(owner_page)

    owner_page.get_by_label("What will use it").fill("Trying the API")
    owner_page.get_by_role("button", name="Create token").click()
    token = owner_page.locator("#new-token").inner_text()
    owner_page.goto("/docs")
    owner_page.get_by_role("button", name="Authorize", exact=True).click()
    owner_page.locator(".auth-container input").fill(token)
    owner_page.locator(".auth-container button.authorize").click()
    owner_page.locator(".auth-container button.btn-done").click()
    list_operation = owner_page.locator(".opblock-get", has=owner_page.locator('[data-path="/api/v1/surveys"]'))
    list_operation.locator(".opblock-summary-control").click()
    list_operation.get_by_role("button", name="Try it out").click()
    list_operation.get_by_role("button", name="Execute").click()
    expect(list_operation.locator(".live-responses-table")).to_contain_text(
        re.compile(f'"name": "{example_survey.name}"'), timeout=30_000
    )
