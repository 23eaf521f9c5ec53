import csv
import re
from datetime import date, timedelta
from html import unescape
from urllib.parse import urlsplit

import pytest

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.digests import content
from fieldcast.app.imports.row_edits import edit_rows
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.surveys.service import get_survey
from tests.app.digests.helpers import API_URL, add_recipients, extract_body_texts, send_digests


def test_digest_matches_page_api_and_export(example_survey, users, smtp_server):
    add_recipients(users, "manager")
    texts = extract_body_texts(send_digests(smtp_server)["manager"])
    wave_url = f"/api/v1/surveys/example/waves/{example_survey.wave}"
    forecast, recommendation = (
        users.manager.get(f"{wave_url}/{resource}").json() for resource in ("forecast", "recommendation")
    )
    page = users.manager.get("/surveys/example/hours").text
    export = users.manager.get("/surveys/example/hours?download=hours-forecast.csv").content.decode("utf-8-sig")
    export_rows = {row["interviewer_id"]: row for row in csv.DictReader(export.splitlines())}
    assert len(forecast["interviewers"]) == len(export_rows) > 3
    for interviewer in forecast["interviewers"]:
        hours = interviewer["hours"]
        assert [
            float(export_rows[interviewer["interviewer_id"]][key]) for key in ("hours", "hours_low", "hours_high")
        ] == [hours[statistic] for statistic in ("mean", "low", "high")]
        interval = "{low:,.1f} to {high:,.1f}".format(**hours)
        assert f'{hours["mean"]:,.1f} <span class="range">{interval}<' in page
        cost_pattern = re.escape("${mean:,.0f} (${low:,.0f} to ${high:,.0f})".format(**interviewer["cost"]))
        line_pattern = (
            rf"{interviewer['interviewer_id']}\)?:? {hours['mean']:,.1f} (hours )?\({interval}\),? {cost_pattern}"
        )
        assert all(re.search(line_pattern, text) for text in texts)
    overview = users.manager.get(f"{wave_url}/overview").json()
    for text in texts:
        assert "{mean:,.0f} hours".format(**forecast["total"]["hours"]) in text
        assert "{low:,.0f} to {high:,.0f} hours".format(**forecast["total"]["hours"]) in text
        expected_sentences = [
            recommendation["headline"],
            recommendation["reason"],
            overview["on_interviews"],
            overview["on_spending"],
        ]
        assert all(
            sentence in text for sentence in expected_sentences + [alert["title"] for alert in overview["attention"]]
        )


def test_digest_is_multipart_with_inline_chart_and_no_case_ids(users, smtp_server):
    add_recipients(users, "manager")
    message = send_digests(smtp_server)["manager"]
    content_types = [part.get_content_type() for part in message.walk()]
    assert content_types == ["multipart/alternative", "text/plain", "multipart/related", "text/html", "image/png"]
    *_, html, chart = message.walk()
    assert re.findall(r'src="([^"]*)"', html.get_content()) == ["cid:" + chart["Content-ID"].strip("<>")]
    assert chart.get_content().startswith(b"\x89PNG")
    for url in re.findall(r'href="([^"]*)"', html.get_content()):
        assert users.manager.get(urlsplit(unescape(url))._replace(scheme="", netloc="").geturl()).is_success
    with begin_transaction() as session:
        case_ids = {row["case_id"] for row in list_current_rows(session, get_survey(session, "example"), "cases")}
    assert not [case_id for case_id in case_ids for text in extract_body_texts(message)[:1] if case_id in text]


def test_digest_content_is_restricted_by_role(example_survey, users, smtp_server):
    add_recipients(users, "manager", "supervisor", "viewer", "client")
    mails = send_digests(smtp_server)
    interviewers = users.manager.get(f"/api/v1/surveys/example/waves/{example_survey.wave}/forecast").json()[
        "interviewers"
    ]
    team_interviewers = [interviewer for interviewer in interviewers if interviewer["team"] == users.team]
    assert 0 < len(team_interviewers) < len(interviewers)
    for name, expected_interviewers in {
        "manager": interviewers,
        "supervisor": team_interviewers,
        "viewer": interviewers,
        "client": interviewers,
    }.items():
        for text in extract_body_texts(mails[name]):
            text = re.sub(r"/unsubscribe/\S+", "", text)
            assert [
                interviewer for interviewer in interviewers if interviewer["interviewer_id"] in text
            ] == expected_interviewers
            interviewers_with_cost = [
                interviewer
                for interviewer in interviewers
                if "(${low:,.0f} to ${high:,.0f})".format(**interviewer["cost"]) in text
            ]
            assert interviewers_with_cost == (interviewers if name == "manager" else [])


@pytest.mark.parametrize(("age_days", "is_stale"), [(2, False), (20, True)])
def test_stale_data_are_flagged(example_survey, users, smtp_server, monkeypatch, age_days, is_stale):
    freshness = users.manager.get(f"/api/v1/surveys/example/waves/{example_survey.wave}/overview").json()["freshness"]
    today = utc_now() + timedelta(age_days - freshness["days_old"])
    monkeypatch.setattr("fieldcast.app.runs.freshness.utc_now", lambda: today)
    users.manager.post(API_URL + "/test", json={"email": "manager@example.org"})
    [message] = smtp_server.flush_outbox()
    assert ["stale" in text.lower() for text in (message["Subject"], *extract_body_texts(message))] == [is_stale] * 3


@pytest.mark.long
def test_next_digest_reports_changes_and_escapes_user_text(example_survey, users, smtp_server, tmp_path):
    wave_url = f"/api/v1/surveys/example/waves/{example_survey.wave}"
    progress_before = users.manager.get(f"{wave_url}/overview").json()["progress"]
    example_survey.import_week(9, tmp_path / "week9")
    interviewer_id = users.manager.get(f"{wave_url}/forecast").json()["interviewers"][0]["interviewer_id"]
    name = "<img src=x> O'Neil & {{ 7 * 7 }}"
    with begin_transaction() as session:
        edit_rows(
            session,
            get_survey(session, "example"),
            "interviewers",
            [{"interviewer_id": interviewer_id, "name": name}],
            "t",
        )
    refit_survey(example_survey.id)
    progress_after = users.manager.get(f"{wave_url}/overview").json()["progress"]
    users.manager.post(API_URL + "/test", json={"email": "manager@example.org"})
    [message] = smtp_server.flush_outbox()
    for text in extract_body_texts(message):
        assert (
            f"since week 8, and interviews from {progress_before['interviews']} to {progress_after['interviews']}."
            in text
        )
        assert name in text
    assert "<img src=x>" not in message.get_body(("html",)).get_content()


@pytest.mark.long
@pytest.mark.parametrize(
    ("week", "interviewer_count", "has_overlap", "expected"),
    [
        (8, 2, False, "Phase two (weeks 11 and 12) should take"),
        (8, 9, True, "Extra, week"),
        (12, 9, False, "The wave ended on"),
        (0, 9, False, "week 0 of 12"),
    ],
    ids=["two people", "overlapping waves", "a wave that has ended", "a wave that has just begun"],
)
def test_digest_renders_from_timesheets_at_any_wave_stage(
    sqlite, create_users, smtp_server, week, interviewer_count, has_overlap, expected
):
    start = date(2026, 4, 6)
    plan = {"weeks": 12, "phase2_week": 11}
    start_by_wave = {"Q1": start - timedelta(weeks=13), "Q2": start} | (
        {"Extra": start - timedelta(weeks=2)} if has_overlap else {}
    )
    timesheets = [
        {
            "wave": wave_name,
            "interviewer_id": f"P{interviewer_index}",
            "date": day,
            "hours": 3 + (interviewer_index + day.day) % 4,
        }
        for wave_name, start_date in start_by_wave.items()
        for day in (start_date + timedelta(days) for days in range(84))
        for interviewer_index in range(interviewer_count)
        if day.weekday() < 5
        and day <= start + timedelta(weeks=week)
        and (wave_name == "Extra") == (has_overlap and interviewer_index > 4)
    ]
    users = create_users("example")
    users.manager.post("/surveys/example/settings/prices", data={"prices.hourly_rate": "20"})
    with begin_transaction() as session:
        survey = get_survey(session, "example")
        edit_rows(
            session,
            survey,
            "waves",
            [plan | {"wave": name, "start_date": day} for name, day in start_by_wave.items()],
            "t",
        )
        edit_rows(session, survey, "timesheets", timesheets, "t")
    refit_survey(survey.id)
    for name in ("manager", "client"):
        users.manager.post(API_URL + "/test", json={"email": f"{name}@example.org"})
    for message, shows_costs in zip(smtp_server.flush_outbox(), (True, interviewer_count > 2), strict=True):
        assert all(expected in text and "None" not in text for text in extract_body_texts(message))
        assert ["$" in text for text in extract_body_texts(message)] == [shows_costs] * 2
        assert shows_costs or "$" not in message["Subject"]


def test_interviewer_list_is_truncated_with_notice(users, smtp_server, monkeypatch):
    monkeypatch.setattr(content, "MAX_INTERVIEWER_COUNT", 2)
    users.manager.post(API_URL + "/test", json={"email": "manager@example.org"})
    assert all(
        "These are the 2 with the most hours" in text for text in extract_body_texts(smtp_server.flush_outbox()[0])
    )
