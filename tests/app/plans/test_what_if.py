"""What-if scenarios and plan forecasts, through the API and the planner page."""

import pytest

from tests.support.errors import get_error_reason

WAVE_URL = "/api/v1/surveys/example/waves/Q3"


@pytest.fixture
def manager(example_survey, create_users):
    return create_users(example_survey.name).manager


def test_lower_budget_gives_cheaper_plan_without_changing_stored_run(manager):
    stored_recommendation = manager.get(f"{WAVE_URL}/recommendation").json()
    budget = 0.93 * stored_recommendation["best"]["cost"]["mean"]
    what_if = manager.post(f"{WAVE_URL}/what-if", json={"budget": budget}).json()
    assert what_if["best"]["cost"]["mean"] < budget
    assert manager.get(f"{WAVE_URL}/recommendation").json() == stored_recommendation


def test_incentive_change_requires_assumed_effect(manager):
    response = manager.post(f"{WAVE_URL}/what-if", json={"phase2_prepaid_screened": 0})
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert (
        manager.post(f"{WAVE_URL}/what-if", json={"phase2_prepaid_screened": 0, "phase2_effect": 1}).status_code == 200
    )
    assert get_error_reason(response) == "phase-two-effect-required"
    page_response = manager.get("/surveys/example/planner?phase2_prepaid_screened=0")
    assert get_error_reason(page_response) == "phase-two-effect-required"


def test_plan_hours_depend_on_design_and_staffing(manager):
    plan = {"switch_week": 9, "end_week": 10, "fraction": 0.5}
    hours, interviewer_id = {}, manager.get(f"{WAVE_URL}/forecast").json()["interviewers"][0]["interviewer_id"]
    for name, body in {
        "short": plan,
        "long": plan | {"end_week": 12},
        "gone": plan | {"scenario": {"staff_leaving": [interviewer_id]}},
    }.items():
        loads = manager.post(f"{WAVE_URL}/plan", json=body).json()["interviewers"]
        hours[name] = sum(load["phase2_hours"]["mean"] for load in loads if load["interviewer_id"] == interviewer_id)
    assert hours["gone"] == 0
    assert hours["long"] > 1.5 * hours["short"] > 0


def test_scenarios_are_overwritten_by_name_compared_and_deleted(manager):
    manager.post(f"{WAVE_URL}/scenarios", json={"name": "<b>Lean</b>", "controls": {"fraction": 0.9}})
    manager.post("/surveys/example/planner/scenarios", data={"name": "<b>Lean</b>", "fraction": "25"})
    (scenario,) = manager.get(f"{WAVE_URL}/scenarios").json()
    assert scenario["controls"] == {"fraction": 0.25}
    html = manager.get("/surveys/example/planner/scenarios").text
    assert "&lt;b&gt;Lean&lt;/b&gt;" in html
    assert "<b>Lean" not in html
    assert manager.post(f"{WAVE_URL}/what-if", json=scenario["controls"]).json()["headline"] in html
    assert manager.delete(f"/api/v1/surveys/example/scenarios/{scenario['id']}").status_code == 204
    assert manager.get(f"{WAVE_URL}/scenarios").json() == []


@pytest.mark.parametrize(
    "query", ["budget=abc", "budget=-5", "fraction=nan", "staff_leaving=nobody", "phase2_weeks=40"]
)
def test_invalid_scenario_shows_error_with_stored_recommendation(manager, query):
    response = manager.get(f"/surveys/example/planner?{query}")
    assert 'role="alert"' in response.text
    assert manager.get(f"{WAVE_URL}/recommendation").json()["headline"] in response.text


@pytest.mark.parametrize("plan_key", ["x", "9_10", "9_8_0.5", "2_3_0.5", "9_10_7", "9__", "9_400_0.5"])
def test_invalid_plan_key_is_rejected(manager, plan_key):
    assert manager.get(f"/surveys/example/planner?plan={plan_key}").status_code == 422


def test_browser_evaluates_what_if_and_adopts_switch(example_survey, create_users, start_server, open_page):
    page = open_page(start_server(), create_users(example_survey.name).manager, "/surveys/example/planner")
    page.get_by_label("Follow up (%)").fill("45")
    page.keyboard.press("Enter")
    page.get_by_text("This is a what-if").wait_for()
    assert "45%" in page.locator("#advice h2").inner_text()
    assert "fraction=45" in page.url
    page.locator("#picture .chart[data-drawn]").wait_for()

    page.get_by_role("row").filter(has_text="Switch now").get_by_role("link").click()
    page.get_by_label("Note for the decision log").fill("The client wants to finish early.")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="draw the subsample").click()
    page.get_by_text("The switch is adopted").wait_for()
    assert "from week 9" in page.locator(".answer h2").inner_text()
    assert page.get_by_role("cell", name="The client wants to finish early.").is_visible()
