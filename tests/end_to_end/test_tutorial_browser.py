"""Runs docs/getting-started.md in a browser, starting from an empty data directory."""

import re
from pathlib import Path

import httpx2
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.end_to_end.tutorial import TutorialScenario
from tests.end_to_end.wave_status import JOB_TIMEOUT_SECONDS, MANAGER_EMAIL, WaveStatus, fetch_wave_status, wait_for_job
from tests.support.accounts import PASSWORD, extract_welcome_path

pytestmark = pytest.mark.long
TUTORIAL_TEXT = (Path(__file__).parents[2] / "docs/getting-started.md").read_text("utf-8")


def parse_tutorial_table(heading):
    """The rows of the tutorial's two-column table whose first column is titled `heading`."""
    lines = re.search(rf"^\| {heading} \|.*\n\|---.*\n((?:\|.*\n)+)", TUTORIAL_TEXT, re.M)[1].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def parse_digits(text):
    return int(re.sub(r"\D", "", text))


class BrowserDriver:
    """Performs the tutorial's steps through the pages; has the same interface as `ApiDriver`."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        page.on("dialog", lambda dialog: dialog.accept())

    def click_links(self, *link_names):
        for name in link_names:
            with self.page.expect_navigation():
                self.page.get_by_role("link", name=name, exact=True).first.click()

    def click_button(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=name).first.click()

    def download_file(self, link):
        with self.page.expect_download() as download_info:
            link.click()
        return download_info.value.path()

    def sign_up(self):
        self.page.get_by_label("Your email address").fill(MANAGER_EMAIL)
        self.page.get_by_label("New password").fill(PASSWORD)
        self.click_button("Save and sign in")

    def create_survey(self, paths):
        page = self.page
        self.click_links("New survey")
        page.get_by_label("survey's name").fill("practice")
        page.locator("input[type=file]").set_input_files(paths)
        self.click_button("Create the survey")
        for file_name, columns in parse_tutorial_table("File"):
            for column, heading in re.findall(r"`(\w+)` ([^,]+)", columns):
                file_section = page.get_by_role("region", name=file_name.strip("`"))
                file_section.get_by_label(re.compile(rf"^{column}\b")).select_option(label=heading)
        self.click_button("Update the preview")
        for _, codes in parse_tutorial_table("The case"):
            for code, outcome in re.findall(r"(\d+) `([\w ]+)`", codes):
                page.get_by_label(re.compile(f"^{code} ")).select_option(label=outcome)
        self.click_button("Update the preview")
        self.click_button("Confirm the import")

        self.click_links("Settings", "Prices")
        for label, value in parse_tutorial_table("Price"):
            page.get_by_label(label).fill(value)
        self.click_button("Save")
        self.click_links("Weekly email")
        page.get_by_label("Add addresses").fill(MANAGER_EMAIL)
        self.click_button("Add")

        # The token is used only to wait for refits and to compare each page with the API.
        self.click_links("Your account")
        page.get_by_label("What will use it").fill("Checking the pages")
        self.click_button("Create token")
        headers = {"Authorization": f"Bearer {page.locator('#new-token').inner_text()}"}
        self.api_client = httpx2.Client(base_url=f"{self.url}/api/v1/surveys/practice", headers=headers, timeout=90)

    def upload_files(self, paths):
        self.click_links("Import data")
        self.page.locator("input[type=file]").set_input_files(paths)
        self.click_button("Upload")
        assert self.page.locator(".answer h2").inner_text().startswith("Imported:")

    def undo_last_import(self):
        self.click_links("Import data")
        self.click_button("Undo")

    def wait_for_refit(self):
        """Wait on a blank page, because survey pages reload when the refit completes."""
        self.page.goto("about:blank")
        wait_for_job(self.api_client, "/refit")
        self.page.goto("/surveys/practice/alerts")

    def read_upcoming_wave_status(self):
        self.wait_for_refit()
        self.click_links("Overview", "See the forecast for Q3", "Alerts")
        return self._scrape_status()

    def read_status(self):
        self.wait_for_refit()
        return self._scrape_status()

    def _scrape_status(self):
        page = self.page
        alert_titles = frozenset(page.locator("main .rows a strong").all_inner_texts())
        self.click_links("Overview")
        labels, values = (page.locator(f".stat-{part}").all_inner_texts() for part in ("label", "value"))

        def find_stat(pattern):
            return next(
                (parse_digits(value) for label, value in zip(labels, values, strict=True) if re.match(pattern, label)),
                None,
            )

        stats = find_stat("Interviews"), find_stat("Spent"), find_stat("(Phase-two|Remaining) hours")
        status = WaveStatus(page.locator("#advice h2").inner_text(), *stats, alert_titles)
        assert status == fetch_wave_status(self.api_client, "/waves/Q3")
        return status

    def read_weekly_hours(self):
        self.click_links("Hours forecast", "Every week left")
        path = self.download_file(self.page.get_by_role("link", name="Each interviewer as CSV"))
        hours = pd.read_csv(path, encoding="utf-8-sig", dtype={"interviewer_id": str}).set_index("interviewer_id")
        return hours.filter(regex=r"^week_\d+$").rename(columns=parse_digits)

    def set_end_date(self, interviewer_id, end_date):
        self.wait_for_refit()
        self.click_links("Interviewers", interviewer_id)
        self.page.get_by_label("Last day").fill(end_date)
        self.click_button("Save last day")

    def set_holidays(self, days):
        assert all(day in TUTORIAL_TEXT for day in days)
        self.click_links("Settings")
        self.page.get_by_label("Holidays").fill("\n".join(days))
        self.click_button("Save")

    def evaluate_budget(self, budget):
        self.click_links("Phase switch")
        self.page.get_by_label("Budget (USD)").fill(str(budget))
        self.page.get_by_role("button", name="Compare plans").click()
        expect(self.page.get_by_text("This is a what-if")).to_be_visible()
        return self.page.locator("#advice h2").inner_text()

    def set_budget(self, budget):
        assert f"${budget:,}" in TUTORIAL_TEXT
        self.click_links("Settings", "Waves", "Q3")
        self.page.get_by_label("Budget").fill(str(budget))
        self.click_button("Save")

    def adopt_switch(self, subsample_path):
        self.click_links("Phase switch")
        self.page.get_by_text("How to draw the subsample").click()
        self.page.get_by_label("Seed").fill("1")
        self.click_button("Adopt the switch and draw the subsample")
        subsample_path.write_bytes(
            self.download_file(self.page.get_by_role("link", name="Download the case list")).read_bytes()
        )

    def compute_weights(self):
        self.click_links("Overview", "Weight this wave")
        self.click_button("Make the weights")
        self.page.get_by_role("heading", name="Recommended:").wait_for(timeout=1000 * JOB_TIMEOUT_SECONDS)
        path = self.download_file(self.page.locator(".answer").get_by_role("link", name="CSV").first)
        return pd.read_csv(path, encoding="utf-8-sig")

    def estimate_areas(self, population_path, outcome):
        self.click_links("Areas")
        self.page.locator("input[type=file]").set_input_files(population_path)
        self.click_button("Upload")
        self.click_button("Continue")
        self.page.get_by_label("Outcome").select_option(outcome)
        self.click_button("Make the estimates")
        self.page.get_by_role("heading", name=" run from ").wait_for(timeout=1000 * JOB_TIMEOUT_SECONDS)
        path = self.download_file(self.page.get_by_role("link", name="Every area as CSV"))
        return pd.read_csv(path, encoding="utf-8-sig")


def test_tutorial_completes_in_browser(sqlite, smtp_server, start_server, open_page, tmp_path):
    server = start_server(with_worker=True)
    driver = BrowserDriver(open_page(server, path=extract_welcome_path(server.log_path.read_text())), server.url)
    driver.sign_up()
    TutorialScenario(driver, tmp_path / "practice-files", smtp_server).run()
