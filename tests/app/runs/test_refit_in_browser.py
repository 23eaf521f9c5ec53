"""How open pages show a refit's progress and reload when it completes."""

import pytest
from playwright.sync_api import expect

from tests.app.imports.test_pages import upload_files
from tests.support.web import run_queued_jobs

REFIT_TIMEOUT_MS = 240_000


def test_browser_upload_triggers_refit_and_updates_forecast(
    example_survey, create_users, start_server, open_page, tmp_path
):
    manager = create_users(example_survey.name).manager
    page = open_page(start_server(with_worker=True), manager, "/surveys/example/hours")
    original_headline = page.locator(".answer h2").inner_text()

    example_survey.simulation.write(tmp_path / "files", 9)
    page.get_by_role("link", name="Import data").click()
    upload_files(page, *[tmp_path / "files" / f"{table}.csv" for table in ("calls", "timesheets", "responses")])
    page.get_by_role("button", name="Confirm the import").click()
    page.get_by_text("Imported:").wait_for()
    page.get_by_role("link", name="Hours forecast").click()
    expect(page.locator("#refit progress")).to_be_visible()
    expect(page.locator(".answer h2")).to_have_text(original_headline)

    expect(page.locator(".answer")).to_contain_text("the end of week 9", timeout=REFIT_TIMEOUT_MS)
    forecast = manager.get("/api/v1/surveys/example/waves/Q3/forecast").json()
    expect(page.locator(".answer h2")).to_contain_text(f"{forecast['total']['hours']['mean']:,.0f} hours")
    expect(page.locator(".answer h2")).not_to_have_text(original_headline)

    page.get_by_role("button", name="Hours", exact=True).click()
    lowest_hours_interviewer = min(forecast["interviewers"], key=lambda interviewer: interviewer["hours"]["mean"])
    expect(page.locator("tbody td").first).to_have_text(lowest_hours_interviewer["interviewer_id"])


@pytest.mark.long
def test_refit_completion_preserves_unsaved_form_input(example_survey, create_users, start_server, open_page):
    manager = create_users(example_survey.name).manager
    manager.patch("/api/v1/surveys/example/settings", json={"prices": {"interview": 41}})
    edited_page, unedited_page = (
        open_page(server, manager, "/surveys/example/interviewer?id=0001") for server in [start_server()] * 2
    )
    edited_page.get_by_label("Last day").fill("2030-01-01")
    # Input removes the polling element, which is the only trigger of a reload.
    expect(edited_page.get_by_text("A refit is under way")).to_be_visible()
    expect(edited_page.locator("[hx-trigger*=every]")).to_have_count(0)
    expect(unedited_page.locator("#refit")).to_be_visible()
    run_queued_jobs()
    expect(unedited_page.locator("#refit")).to_be_hidden()
    expect(edited_page.get_by_label("Last day")).to_have_value("2030-01-01")
