"""A first telephone wave: five interviewers on a shared queue, no screener, no planned phase two, weekly timesheets."""

import re
from dataclasses import replace
from io import BytesIO

import pandas as pd
import pytest

from fieldcast.models.simulation import TELEPHONE, Plan, simulate
from fieldcast.models.simulation.fieldwork import simulate_next_week
from fieldcast.models.simulation.tables import build_wave_tables
from tests.end_to_end.wave_status import assert_mail_matches_status, fetch_wave_status
from tests.support.crawler import crawl_site, extract_text, is_html_response
from tests.support.web import run_queued_jobs

pytestmark = pytest.mark.long
SURVEY_URL, WAVE_URL = "/surveys/phone", "/api/v1/surveys/phone/waves/Winter"
WAVE_START_DATE, WEEK_COUNT, SWITCH_PLAN = pd.Timestamp("2024-01-08"), 8, Plan(7, 8, 0.5)
HOURLY_RATE, OVERHEAD_RATE, INCENTIVE, PHASE2_INCENTIVE, MAILING_COST, FIXED_COSTS = 17, 0.25, 10, 25, 2, 2000
CODE_BY_OUTCOME = {
    "noncontact": "No answer",
    "contact": "CB",
    "appointment": "APPT",
    "concern": "SOFT",
    "refusal": "Refused",
    "noninterview": "LANG",
    "final_noncontact": "MAX",
    "interview": "Complete",
    "partial": "Partial",
    "ineligible": "Not eligible",
    "nonsample": "DEAD",
}
SETTINGS_TOML = f"""
currency = "EUR"
[prices]
hourly_rate = {HOURLY_RATE}
overhead_rate = {OVERHEAD_RATE}
interview = {INCENTIVE}
phase2_interview = {PHASE2_INCENTIVE}
phase2_mailing = {MAILING_COST}
[columns]
interviewers = {{ interviewer_id = "Agent" }}
cases = {{ case_id = "Record" }}
calls = {{ case_id = "Record", interviewer_id = "Agent" }}
timesheets = {{ interviewer_id = "Agent" }}
[outcomes]
""" + "".join(f'{code} = "{outcome}"\n' for outcome, code in CODE_BY_OUTCOME.items() if code.isupper())


def compute_week_numbers(dates):
    return (dates - WAVE_START_DATE).dt.days // 7 + 1


def build_dialer_export(calls):
    called_at, dispositions = calls["called_at"].dt, calls["outcome"].astype(str).map(CODE_BY_OUTCOME)
    id_columns = {"Record": calls["case_id"], "Agent": calls["interviewer_id"]}
    return pd.DataFrame(
        id_columns
        | {"Date": called_at.strftime("%d.%m.%Y"), "Time": called_at.strftime("%H:%M"), "Disposition": dispositions}
    )


def build_payroll_export(timesheets, week):
    hours = (
        timesheets[compute_week_numbers(timesheets["date"]) == week]
        .groupby(["interviewer_id", "activity"])["hours"]
        .sum()
        .reset_index()
    )
    hours["activity"] = hours["activity"].map({"field": "Regular", "other": "Training"})
    week_end_column = {"Week ending": f"{WAVE_START_DATE + pd.Timedelta(days=7 * week - 1):%d.%m.%Y}"}
    return hours.set_axis(["Agent", "Pay type", "Hours"], axis="columns").assign(**week_end_column)


class TelephoneSurveyClient:
    """Uploads a telephone survey's files through the pages and verifies the results."""

    def __init__(self, client):
        self.client = client

    def run_jobs(self):
        assert [(job.kind, job.error) for job in run_queued_jobs() if job.state != "done"] == []

    def upload_tables(self, *extra_files, **tables):
        files = [(f"{name}.csv", rows.to_csv(index=False, sep=";", decimal=",")) for name, rows in tables.items()]
        response = self.client.post(f"{SURVEY_URL}/imports", files=[("file", file) for file in (*files, *extra_files)])
        if "Ready to import" in response.text:
            response = self.client.post(response.url, data={"action": "confirm"})
        assert "Imported:" in response.text, extract_text(response.text)
        self.run_jobs()

    def upload_and_verify_week(self, tables, week):
        calls = tables["calls"][compute_week_numbers(tables["calls"]["called_at"]) <= week]
        self.upload_tables(calls=build_dialer_export(calls), payroll=build_payroll_export(tables["timesheets"], week))
        timesheets = tables["timesheets"][compute_week_numbers(tables["timesheets"]["date"]) <= week]
        interview_weeks = compute_week_numbers(calls["called_at"][calls["outcome"].isin(["interview", "partial"])])
        is_phase_two = interview_weeks >= SWITCH_PLAN.switch_week
        expected_spending = FIXED_COSTS + timesheets["hours"].sum() * HOURLY_RATE * (1 + OVERHEAD_RATE)
        expected_spending += INCENTIVE * (~is_phase_two).sum() + PHASE2_INCENTIVE * is_phase_two.sum()
        expected_spending += (
            MAILING_COST * (tables["cases"]["phase2_selected"] == 1).sum() * (week >= SWITCH_PLAN.switch_week)
        )
        progress = self.get_wave_json("overview")["progress"]
        assert (progress["as_of_week"], progress["interviews"]) == (week, len(interview_weeks))
        assert progress["spent"] == pytest.approx(expected_spending, abs=0.01)
        return progress

    def get_wave_json(self, endpoint):
        return self.client.get(f"{WAVE_URL}/{endpoint}").raise_for_status().json()

    def assert_all_pages_render(self):
        """Assert that every link succeeds and that no page shows a missing value such as `nan` or `null`."""
        responses = crawl_site(
            self.client, SURVEY_URL, lambda link: link.startswith(SURVEY_URL) and "download=" not in link
        )
        assert {url: response.status_code for url, response in responses.items() if not response.is_success} == {}
        texts = {url: extract_text(response.text) for url, response in responses.items() if is_html_response(response)}
        placeholders = {
            url: matches
            for url, text in texts.items()
            if (matches := re.findall(r".{0,40}\b(?:nan|inf|null)\b|€–", text))
        }
        assert len(texts) > 25 and placeholders == {}


def test_first_telephone_wave_from_setup_to_weights(sqlite, create_users, smtp_server):
    design = replace(TELEPHONE, waves=1, cases=2500, plan=Plan(None, WEEK_COUNT))
    simulation = simulate(design, seed=2)
    tables, survey_client = simulation.tables(), TelephoneSurveyClient(create_users("phone").manager)
    client, staff, cases = survey_client.client, tables["interviewers"], tables["cases"]

    wave = {
        "wave": "Winter",
        "start_date": f"{WAVE_START_DATE:%Y-%m-%d}",
        "weeks": WEEK_COUNT,
        "other_costs": FIXED_COSTS,
    }
    assert "Saved." in client.post(f"{SURVEY_URL}/settings/rows/waves", data=wave | {"budget": 28_000}).text
    survey_client.upload_tables(
        ("survey.toml", SETTINGS_TOML),
        staff=pd.DataFrame({"Agent": staff["interviewer_id"], "Hours per week": staff["weekly_hours"]}),
        sample=pd.DataFrame({"Round": "Winter", "Record": cases["case_id"], "Region": cases["region"]}),
    )
    initial_forecast = survey_client.get_wave_json("forecast")
    assert (initial_forecast["as_of_week"], len(initial_forecast["interviewers"])) == (0, 5)
    assert initial_forecast["total"]["hours"]["mean"] == pytest.approx(
        WEEK_COUNT * staff["weekly_hours"].sum(), rel=0.15
    )
    survey_client.assert_all_pages_render()

    survey_client.upload_tables(calls=build_dialer_export(tables["calls"].head(100)))
    midweek_forecast = survey_client.get_wave_json("forecast")
    assert (midweek_forecast["as_of_week"], len(midweek_forecast["interviewers"])) == (0, 5)
    survey_client.assert_all_pages_render()

    actual_totals, is_covered = simulation.actual(), []
    for week in range(1, SWITCH_PLAN.switch_week):
        progress = survey_client.upload_and_verify_week(tables, week)
        for name, truth in (
            ("forecast_cost", actual_totals.cost[0]),
            ("forecast_interviews", actual_totals.interviews[0]),
        ):
            is_covered.append(progress[name]["low"] < truth < progress[name]["high"])
        if week == 1:
            survey_client.assert_all_pages_render()
    assert sum(is_covered) >= 10, is_covered

    decision = {"plan": "7_8_0.5", "note": "Try a letter and a larger incentive.", "seed": 1}
    assert "the subsample is drawn" in client.post(f"{SURVEY_URL}/planner/decisions", data=decision).text
    survey_client.run_jobs()
    survey_client.assert_all_pages_render()
    case_list = client.get(f"{SURVEY_URL}/planner/decisions?download=subsample.csv").content
    is_selected = pd.read_csv(BytesIO(case_list), encoding="utf-8-sig", index_col="case_id")["phase2_selected"]
    simulated_wave = simulation.waves[-1]
    states, selection = (
        simulated_wave.states[: SWITCH_PLAN.switch_week],
        is_selected.reindex(simulated_wave.case_ids).to_numpy(),
    )
    assert set(is_selected.index) == set(cases["case_id"][states[-1].cases["active"]])
    assert abs(is_selected.sum() - len(is_selected) / 2) <= 1
    for week in (7, 8):
        states.append(simulate_next_week(simulated_wave.setup, states[-1], SWITCH_PLAN, simulated_wave.seed, selection))
        phase_two_tables = build_wave_tables(replace(simulated_wave, plan=SWITCH_PLAN, states=states), 7 * week)
        progress = survey_client.upload_and_verify_week(phase_two_tables, week)
        survey_client.assert_all_pages_render()
    assert progress["closed"]

    client.post(f"{SURVEY_URL}/emails/test", data={"to": "manager@example.org"})
    assert_mail_matches_status(smtp_server.flush_outbox()[0], fetch_wave_status(client, WAVE_URL), "€")

    weights_response = client.post(f"{SURVEY_URL}/weights", data={"wave": "Winter"})
    survey_client.run_jobs()
    weight = pd.read_csv(BytesIO(client.get(f"{weights_response.url}/file").content), encoding="utf-8-sig")["weight"]
    assert weight.count() == progress["interviews"]
    assert weight.sum() == pytest.approx(simulated_wave.setup.sample.traits["eligible"].sum(), rel=0.1)
    survey_client.assert_all_pages_render()
