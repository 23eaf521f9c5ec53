"""The CLI, the API, the page and its download must report the same forecast."""

import csv
import io
import json
from typing import get_args

import pytest

from fieldcast.app.forecasts.commands import ModelOption
from fieldcast.models.survey.settings import ModelName
from tests.support.web import run_cli, run_queued_jobs

WAVE_URL = "/api/v1/surveys/example/waves/Q3"


def read_cli_output(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_cli_output_matches_stored_run(example_survey, create_users):
    manager = create_users(example_survey.name).manager
    assert read_cli_output("forecast", "example", "--json") == manager.get(f"{WAVE_URL}/forecast").json()
    assert read_cli_output("recommend", "example", "--json") == manager.get(f"{WAVE_URL}/recommendation").json()


def test_page_csv_and_cli_text_match_api(example_survey, create_users):
    manager = create_users(example_survey.name).manager
    forecast = manager.get(f"{WAVE_URL}/forecast").json()
    expected_text = (
        f"should take {forecast['total']['hours']['mean']:,.0f} hours and ${forecast['total']['cost']['mean']:,.0f}"
    )
    assert expected_text in manager.get("/surveys/example/hours").text
    assert expected_text in read_cli_output("forecast", "example")
    csv_text = manager.get("/surveys/example/hours?download=hours-forecast.csv").content.decode("utf-8-sig")
    assert [(row["interviewer_id"], float(row["hours_high"])) for row in csv.DictReader(io.StringIO(csv_text))] == [
        (interviewer["interviewer_id"], interviewer["hours"]["high"]) for interviewer in forecast["interviewers"]
    ]


def test_total_cost_is_interviewer_cost_plus_mailings_and_incentives(example_survey, create_users):
    manager = create_users(example_survey.name).manager
    forecast = manager.get(f"{WAVE_URL}/forecast").json()
    total, interviewers = forecast["total"], forecast["interviewers"]
    assert forecast["weeks"] == [11, 12]
    assert total["hours"]["mean"] == pytest.approx(sum(interviewer["hours"]["mean"] for interviewer in interviewers))
    assert total["mailings_and_incentives"]["mean"] > 0
    assert total["cost"]["mean"] == pytest.approx(
        sum(interviewer["cost"]["mean"] for interviewer in interviewers) + total["mailings_and_incentives"]["mean"]
    )
    assert manager.get(f"{WAVE_URL}/forecast?span=remaining").json()["weeks"] == [9, 10, 11, 12]


def test_as_of_week_results_do_not_depend_on_later_rows(database, example_simulation, tmp_path):
    results_by_survey = {}
    for name, week in {"whole": None, "stopped": 8}.items():
        example_simulation.write(tmp_path / name, week)
        read_cli_output("import", name, tmp_path / name)
        # Entries cached from the later rows must not leak into the earlier week either.
        read_cli_output("forecast", name, "--as-of-week", 10)
        arguments = (name, "--wave", "Q3", "--as-of-week", 8, "--seed", 5, "--json")
        results_by_survey[name] = read_cli_output("forecast", *arguments), read_cli_output("recommend", *arguments)
    assert results_by_survey["whole"] == results_by_survey["stopped"]
    assert (
        results_by_survey["whole"][0]["total"]
        != read_cli_output("forecast", "whole", "--as-of-week", 9, "--seed", 5, "--json")["total"]
    )


def test_cli_model_choices_match_settings():
    assert get_args(ModelOption) == get_args(ModelName)


def test_refit_uses_configured_model(example_survey, create_users):
    manager = create_users(example_survey.name).manager
    manager.patch("/api/v1/surveys/example/settings", json={"forecast": {"model": "multilevel"}}).raise_for_status()
    assert [(job.kind, job.state) for job in run_queued_jobs()] == [("refit", "done"), ("backtest", "done")]
    assert manager.get(f"{WAVE_URL}/forecast").json()["model"] == "multilevel"
    assert "coefficients" in manager.get("/surveys/example/accuracy/model").text

    backtest = manager.get("/api/v1/surveys/example/backtest").json()
    assert backtest == read_cli_output("backtest", "example", "--json")
    assert {"multilevel", "ensemble", "last-week"} <= set(backtest["models"])
    assert "The total fell inside its 95% interval in" in manager.get("/surveys/example/accuracy").text


@pytest.mark.long
def test_stored_tuning_applies_only_after_its_training_waves(example_survey, create_users):
    manager = create_users(example_survey.name).manager
    arguments = ("forecast", "example", "--model", "ri-bart", "--as-of-week", 8, "--json")
    untuned_totals = {wave: read_cli_output(*arguments, "--wave", wave)["total"] for wave in ("Q2", "Q3")}
    manager.post("/surveys/example/accuracy/tuning")
    assert {job.state for job in run_queued_jobs()} == {"done"}
    assert "Q2" in manager.get("/api/v1/surveys/example/tuning").json()["waves"]
    assert "The priors in use" in manager.get("/surveys/example/accuracy/model").text
    assert read_cli_output(*arguments, "--wave", "Q2")["total"] == untuned_totals["Q2"]
    assert read_cli_output(*arguments, "--wave", "Q3")["total"] != untuned_totals["Q3"]


def test_viewer_amounts_are_rounded_to_three_significant_figures(example_survey, create_users):
    survey_users = create_users(example_survey.name)
    getter_by_path = {
        "forecast": lambda body: body["total"]["interviewer_cost"]["mean"],
        "recommendation": lambda body: body["plans"][0]["cost_parts"]["spent"],
        "overview": lambda body: body["progress"]["spent"],
    }
    for path, get_amount in getter_by_path.items():
        exact_amount, viewer_amount = (
            get_amount(client.get(f"{WAVE_URL}/{path}").json())
            for client in (survey_users.manager, survey_users.viewer)
        )
        assert viewer_amount % 10 == 0
        assert 0 < abs(viewer_amount - exact_amount) < 0.005 * exact_amount
