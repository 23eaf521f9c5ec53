"""Opens, in a browser, one page for each path reachable from the menu and the pages' links."""

import pytest

from tests.support.crawler import crawl_site, is_html_response
from tests.support.web import assert_accessible, run_queued_jobs

pytestmark = pytest.mark.long

# A page must never be wider than the screen; a wide table scrolls within its frame.
HORIZONTAL_OVERFLOW_SCRIPT = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# Swagger UI's markup fails the contrast and nested-control rules, so it is exempt from the accessibility check.
SWAGGER_UI_PATH = "/docs"


def crawl_page_urls(client):
    responses = crawl_site(client)
    assert {url: response.status_code for url, response in responses.items() if response.status_code != 200} == {}
    return list(
        {response.url.path: url for url, response in reversed(responses.items()) if is_html_response(response)}.values()
    )


def load_page(page, url):
    assert page.goto(url).ok
    page.locator("h1").first.wait_for(state="attached")
    page.locator("[data-figure]:not([data-drawn])").first.wait_for(state="detached")


@pytest.mark.parametrize("role", ["supervisor", "viewer"])
def test_every_link_is_permitted_for_role(faulty_survey_users, role):
    assert len(crawl_page_urls(getattr(faulty_survey_users, role))) > 15


@pytest.mark.parametrize("is_dark_phone", [False, True], ids=["desktop, light", "phone, dark"])
def test_every_page_renders_without_errors_overflow_or_accessibility_violations(
    faulty_survey_users, start_server, open_page, is_dark_phone
):
    run_queued_jobs()
    urls = crawl_page_urls(faulty_survey_users.administrator)
    assert len(urls) > 35
    page, failure_by_url = (
        open_page(start_server(), faulty_survey_users.administrator, is_mobile=is_dark_phone, is_dark=is_dark_phone),
        {},
    )
    for url in urls:
        load_page(page, url)
        try:
            assert page.errors == []
            assert page.evaluate(HORIZONTAL_OVERFLOW_SCRIPT) <= 0
            if url != SWAGGER_UI_PATH:
                assert_accessible(page)
        except AssertionError as failure:
            failure_by_url[url] = str(failure)
        page.errors.clear()
    assert not failure_by_url, "\n\n".join(f"{url}\n{failure}" for url, failure in failure_by_url.items())


def test_filters_persist_in_url_and_alert_is_acknowledged_by_keyboard(
    faulty_survey, faulty_survey_users, start_server, open_page
):
    page = open_page(start_server(), faulty_survey_users.manager, f"{faulty_survey.page_url}/fieldwork")
    page.get_by_label("Team").select_option("South")
    page.get_by_label("Cases where").select_option("domain=A")
    page.get_by_role("button", name="Apply").click()
    page.get_by_role("link", name="Response rates").click()
    page.wait_for_url("**/fieldwork/rates?team=South&where=domain%3DA")

    page.goto(f"{faulty_survey.page_url}/alerts")
    page.get_by_label("A note on budget").fill("The client knows")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "The client knows" in page.locator("#acknowledged").inner_text()
