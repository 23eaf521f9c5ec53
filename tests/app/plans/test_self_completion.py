import pytest

from fieldcast.app.web.navigation import MENU_SECTIONS
from tests.support.case_limited import simulate_mail_panel
from tests.support.web import run_cli, run_queued_jobs


def test_survey_without_interviewers_gets_interviews_rate_and_cost(sqlite, create_users, tmp_path):
    tables, directory = simulate_mail_panel(1000, wave_count=2, seed=4), tmp_path / "files"
    calls = tables["calls"]
    actual = (calls["wave"] == "W2").sum()
    tables["calls"] = calls[calls["called_at"] < "2024-04-29"]
    directory.mkdir()
    for name, frame in tables.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    (directory / "survey.toml").write_text("[prices]\ninterview = 10.0\n")
    run_cli("import", "mail", directory)
    assert {job.kind: job.state for job in run_queued_jobs()}["refit"] == "done"

    client = create_users("mail").manager
    recommendation = client.get("/api/v1/surveys/mail/waves/W2/recommendation").json()
    plan = recommendation["best"]
    assert (recommendation["action"], plan["planned"]) == ("continue", True)
    assert 0.8 * actual < plan["interviews"]["low"] < actual < plan["interviews"]["high"] < 1.3 * actual
    assert plan["response_rate"]["mean"] == pytest.approx(plan["interviews"]["mean"] / 1000, abs=0.01)
    assert plan["cost"]["mean"] == pytest.approx(10 * plan["interviews"]["mean"])
    urls = [f"/surveys/mail/{page.path}".rstrip("/") for pages in MENU_SECTIONS.values() for page in pages]
    assert [url for url in urls if client.get(url).status_code != 200] == []
