"""Runs the tutorial through the API with a token, on Postgres."""

import subprocess
from io import BytesIO

import httpx2
import pandas as pd
import pytest

from fieldcast.models.simulation.office_files import COLUMN_HEADERS, VALUE_CODES
from tests.end_to_end.tutorial import TutorialScenario
from tests.end_to_end.wave_status import fetch_wave_status, wait_for_job
from tests.support.web import FIELDCAST_EXECUTABLE

pytestmark = pytest.mark.long
WAVE_PATH = "/waves/Q3"
CUSTOM_COLUMN_PREFIXES = ("county", "urbanicity", "dwelling_type", "area_", "vendor_", "years_", "wellbeing_", "ever_")


class ApiDriver:
    """Performs the tutorial's steps through the API; has the same interface as `BrowserDriver`."""

    def __init__(self, url, token):
        self.surveys_url = f"{url}/api/v1/surveys"
        headers = {"Authorization": f"Bearer {token}"}
        self.client = httpx2.Client(base_url=f"{self.surveys_url}/practice", headers=headers, timeout=90)

    def send_request(self, method, path, **options):
        response = self.client.request(method, path, **options)
        assert response.is_success, response.text
        return response

    def create_survey(self, paths):
        settings = {
            "prices": {"overhead_rate": 0.3, "interview": 40, "phase2_mailing": 8, "phase2_prepaid_screened": 20},
            "columns": {
                table: {
                    standard_name: source_name
                    for standard_name, source_name in names.items()
                    if not standard_name.startswith(CUSTOM_COLUMN_PREFIXES)
                }
                for table, names in COLUMN_HEADERS.items()
            },
            "outcomes": {source_name: standard_name for standard_name, source_name in VALUE_CODES["outcome"].items()},
        }
        self.send_request("POST", self.surveys_url, json={"name": "practice", "settings": settings})
        self.upload_files(paths)
        self.send_request("POST", "/emails/recipients", json={"email": "office@example.org"})

    def upload_files(self, paths):
        import_result = self.send_request(
            "POST", "/imports", files=[("file", (path.name, path.read_bytes())) for path in paths]
        ).json()
        assert import_result["state"] == "done"
        self.last_import_id = import_result["import_id"]

    def undo_last_import(self):
        self.send_request("POST", f"/imports/{self.last_import_id}/undo")

    def read_status(self):
        wait_for_job(self.client, "/refit")
        return fetch_wave_status(self.client, WAVE_PATH)

    read_upcoming_wave_status = read_status

    def read_weekly_hours(self):
        interviewers = self.send_request("GET", f"{WAVE_PATH}/forecast?span=remaining").json()["interviewers"]
        hours_by_id = {
            item["interviewer_id"]: {week["week"]: week["hours"]["mean"] for week in item["by_week"]}
            for item in interviewers
        }
        return pd.DataFrame(hours_by_id).T

    def set_end_date(self, interviewer_id, end_date):
        self.send_request(
            "POST",
            "/tables/interviewers/rows",
            json={"rows": [{"interviewer_id": interviewer_id, "end_date": end_date}]},
        )

    def set_holidays(self, days):
        self.send_request("PATCH", "/settings", json={"calendar": {"holidays": days}})

    def evaluate_budget(self, budget):
        return self.send_request("POST", f"{WAVE_PATH}/what-if", json={"budget": budget}).json()["headline"]

    def set_budget(self, budget):
        self.send_request("POST", "/tables/waves/rows", json={"rows": [{"wave": "Q3", "budget": budget}]})

    def adopt_switch(self, subsample_path):
        assert self.send_request("POST", f"{WAVE_PATH}/decisions", json={"seed": 2}).json()["commits"]
        pd.DataFrame(self.send_request("GET", f"{WAVE_PATH}/subsample").json()["cases"]).to_csv(
            subsample_path, index=False
        )

    def compute_weights(self):
        weights_url = f"/weights/{self.send_request('POST', '/weights', json={'wave': 'Q3'}).json()['id']}"
        wait_for_job(self.client, weights_url)
        return pd.read_csv(BytesIO(self.send_request("GET", f"{weights_url}/file").content), encoding="utf-8-sig")

    def estimate_areas(self, population_path, outcome):
        dataset = self.send_request(
            "POST", "/datasets", files={"file": (population_path.name, population_path.read_bytes())}
        ).json()
        body = {"wave": "Q3", "outcome": outcome, "area": "County", "population_id": dataset["id"], "count": "People"}
        body |= {"person": ["Dwelling"], "context": ["Median income"]}
        areas_url = f"/areas/{self.send_request('POST', '/areas', json=body).json()['id']}"
        wait_for_job(self.client, areas_url)
        return pd.read_csv(BytesIO(self.send_request("GET", f"{areas_url}/file").content), encoding="utf-8-sig")


def test_tutorial_completes_through_api(postgres, smtp_server, start_server, tmp_path):
    token = subprocess.run(
        [FIELDCAST_EXECUTABLE, "token", "create", "office"], check=True, capture_output=True, text=True
    ).stdout
    driver = ApiDriver(start_server(with_worker=True).url, token.strip())
    TutorialScenario(driver, tmp_path / "practice-files", smtp_server).run()
    assert [mail["state"] for mail in driver.send_request("GET", "/emails/log").json()["mails"]] == ["sent"] * 3
