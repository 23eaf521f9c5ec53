"""Consistency and redaction of the overview, the weekly report and the monitoring pages."""

import csv
from io import BytesIO, StringIO
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from python_calamine import CalamineWorkbook

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.formatting import format_currency, format_number, format_percent
from fieldcast.app.runs.tables import Run
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.simulation import Design, simulate
from tests.support.crawler import crawl_site, extract_links, extract_text, is_html_response
from tests.support.faulty_survey import FAULTY_SURVEY_NAME, FAULTY_SURVEY_WAVE, UNSAFE_NAME, import_and_refit_tables
from tests.support.web import Users

MONITORING_SECTIONS = ("", "report", "alerts", "fieldwork", "balance", "interviewers", "interviewer", "cases", "case")


def crawl_monitoring_pages(client, base_url):
    def should_follow(link):
        section = urlsplit(link).path.removeprefix(base_url).strip("/").split("/")[0]
        return link.startswith(base_url) and section in MONITORING_SECTIONS and "xlsx" not in link

    return crawl_site(client, base_url, should_follow)


def read_first_worksheet(workbook):
    return CalamineWorkbook.from_filelike(BytesIO(workbook)).get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_page_report_api_exports_and_email_are_consistent(faulty_survey, faulty_survey_users, smtp_server):
    manager = faulty_survey_users.manager
    summary = manager.get(f"{faulty_survey.api_url}/overview").json()
    progress, forecast = summary["progress"], manager.get(f"{faulty_survey.api_url}/forecast").json()["total"]
    calls = faulty_survey.build_tables()["calls"].query(f"wave == {FAULTY_SURVEY_WAVE!r}")
    assert progress["interviews"] == calls["outcome"].isin(["interview", "partial"]).sum()
    assert progress["response_rate"] == manager.get(f"{faulty_survey.api_url}/rates").json()[1]["rates"]["RR3"]["value"]
    assert progress["hours"] == pytest.approx(
        manager.get(f"{faulty_survey.api_url}/fieldwork").json()["total"]["hours"]
    )

    manager.post(f"{faulty_survey.page_url}/emails/test", data={"to": "manager@example.org"})
    (mail,) = smtp_server.flush_outbox()
    texts = {path: extract_text(manager.get(faulty_survey.page_url + path).text) for path in ("", "/report")}
    texts |= {"html": extract_text(mail.get_body(("html",)).get_content())}
    texts |= {"plain": " ".join(mail.get_body(("plain",)).get_content().split())}
    expected_strings = [
        manager.get(f"{faulty_survey.api_url}/recommendation").json()["headline"],
        f"{format_number(progress['interviews'])} interviews so far",
        f"{format_currency(progress['spent'], 'USD')} spent so far",
        format_percent(progress["response_rate"], 1),
        *(format_number(value) for value in (*forecast["hours"].values(), *progress["forecast_interviews"].values())),
        *(format_currency(value, "USD") for value in progress["forecast_cost"].values()),
        *(line["title"] for line in summary["attention"][:5]),
    ]
    assert [
        (source, expected) for source, text in texts.items() for expected in expected_strings if expected not in text
    ] == []

    csv_rows = list(
        csv.DictReader(
            StringIO(manager.get(f"{faulty_survey.page_url}?download=progress.csv").content.decode("utf-8-sig"))
        )
    )
    headings, *worksheet_rows = read_first_worksheet(
        manager.get(f"{faulty_survey.page_url}?download=progress.xlsx").content
    )
    for rows in (csv_rows, [dict(zip(headings, row, strict=True)) for row in worksheet_rows]):
        assert float(rows[7]["interviews"]) == progress["interviews"]
        assert float(rows[7]["spending"]) == pytest.approx(progress["spent"])
        assert float(rows[-1]["interviews_forecast_low"]) == pytest.approx(progress["forecast_interviews"]["low"])
        assert float(rows[-1]["spending_forecast"]) == pytest.approx(progress["forecast_cost"]["mean"])


def test_past_week_is_unchanged_by_later_import(faulty_survey, faulty_survey_users, tmp_path):
    paths = ("fieldwork", "rates", "balance", "interviewers", "cases", "calling")
    week_eight_results = [faulty_survey_users.manager.get(f"{faulty_survey.api_url}/{path}").json() for path in paths]
    sentence = faulty_survey_users.manager.get(f"{faulty_survey.api_url}/overview").json()["on_spending"]
    faulty_survey.import_week(tmp_path / "nine", 9, missing_timesheet_weeks=())
    assert [
        faulty_survey_users.manager.get(f"{faulty_survey.api_url}/{path}?week=8").json() for path in paths
    ] == week_eight_results
    assert (
        faulty_survey_users.manager.get(f"{faulty_survey.api_url}/fieldwork").json()["weeks"][6]
        != week_eight_results[0]["weeks"][6]
    )
    assert sentence in extract_text(faulty_survey_users.manager.get(f"{faulty_survey.page_url}?run=1").text)
    assert sentence not in extract_text(faulty_survey_users.manager.get(faulty_survey.page_url).text)


def test_viewer_sees_no_costs_except_wave_totals(faulty_survey, faulty_survey_users):
    for url, response in crawl_monitoring_pages(faulty_survey_users.viewer, faulty_survey.page_url).items():
        assert response.status_code == 200, url
        if not is_html_response(response):
            assert not {"cost", "cost_per_interview", "spending"} & set(response.text.splitlines()[0].split(",")), url
        elif urlsplit(url).path not in (faulty_survey.page_url, f"{faulty_survey.page_url}/report"):
            assert "$" not in extract_text(response.text), url
    for path in ("fieldwork", "interviewers", f"interviewer?id={faulty_survey.missing_timesheet_id}"):
        body = faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/{path}").text
        assert body.count('"cost":null') == body.count('"cost":') > 0
    progress = faulty_survey_users.viewer.get(f"{faulty_survey.api_url}/overview").json()["progress"]
    assert progress["spent"] > 0 and [curve["measure"] for curve in progress["curves"]] == ["interviews", "hours"]


def test_supervisor_pages_and_downloads_exclude_other_teams(faulty_survey, faulty_survey_users):
    for url, response in crawl_monitoring_pages(faulty_survey_users.supervisor, faulty_survey.page_url).items():
        assert response.status_code == 200, url
        words = extract_text(response.text).replace(",", " ").replace(":", " ").split()
        assert (
            faulty_survey.missing_calls_id not in words and f'"{faulty_survey.missing_calls_id}"' not in response.text
        ), url


def test_home_page_lists_only_accessible_surveys(faulty_survey, faulty_survey_users):
    assert "week 8 of 12" in extract_text(faulty_survey_users.viewer.get("/").text)
    assert "troubled" not in faulty_survey_users.outsider.get("/").text


def test_names_are_escaped_in_pages_and_spreadsheets(faulty_survey, faulty_survey_users):
    for path in ("", "/alerts", "/interviewers", "/report", f"/interviewer?id={faulty_survey.missing_timesheet_id}"):
        html = faulty_survey_users.manager.get(faulty_survey.page_url + path).text
        assert "<script>alert" not in html and UNSAFE_NAME in extract_text(html)
    assert (
        ",\"'=1+1"
        in faulty_survey_users.manager.get(f"{faulty_survey.page_url}/interviewers?download=interviewers.csv").text
    )
    workbook = BytesIO(
        faulty_survey_users.manager.get(f"{faulty_survey.page_url}/interviewers?download=interviewers.xlsx").content
    )
    assert b"<f>" not in ZipFile(workbook).read("xl/worksheets/sheet1.xml")
    rows = read_first_worksheet(workbook.getvalue())
    assert [faulty_survey.missing_timesheet_id, UNSAFE_NAME] in [row[:2] for row in rows]


@pytest.mark.long
@pytest.mark.parametrize(
    ("tables", "week", "days", "expected"),
    [
        (("waves", "timesheets"), 5, 0, "hours are expected in weeks 11 and 12"),
        (("waves", "calls"), 5, 0, "estimated from calls"),
        (("waves", "cases", "calls", "timesheets", "interviewers"), 12, 0, "Interviews in all"),
        (("waves", "cases", "calls", "timesheets", "interviewers"), 0, 3, "No week of work is complete yet"),
        (("waves", "cases", "calls", "timesheets", "interviewers", "responses"), 11, 0, "No budget is set"),
    ],
    ids=["timesheets alone", "calls alone", "closed wave", "first days", "phase two with no budget"],
)
def test_every_page_renders_with_partial_data(sqlite, tmp_path, tables, week, days, expected):
    rows = simulate(Design(waves=1, interviewers=4, cases=500, budget_ratio=None), 2).tables(week, days)
    import_and_refit_tables("sparse", {name: rows[name] for name in tables}, tmp_path / "files")
    manager = Users("sparse").manager
    responses = crawl_monitoring_pages(manager, "/surveys/sparse")
    assert expected in extract_text(responses["/surveys/sparse"].text)
    for url, response in (responses | {"/": manager.get("/")}).items():
        assert response.status_code == 200, url
        assert not {"nan", "nan%", "inf"} & set(extract_text(response.text).lower().split()), url
    for path in ("overview", "alerts", "fieldwork", "calling", "rates", "balance", "cases", "interviewers"):
        assert manager.get(f"/api/v1/surveys/sparse/waves/Q1/{path}").status_code == 200, path


def test_viewer_sees_no_amounts_with_two_interviewers(sqlite, tmp_path):
    rows = simulate(Design(waves=1, interviewers=2, cases=300, budget_ratio=0.5), 2).tables(6)
    import_and_refit_tables("pair", rows, tmp_path / "files")
    survey_users = Users("pair")
    for path in ("/", "/surveys/pair", "/surveys/pair/report"):
        assert "$" in extract_text(survey_users.manager.get(path).text) and "$" not in extract_text(
            survey_users.viewer.get(path).text
        )
    assert "budget" not in [
        alert["kind"] for alert in survey_users.viewer.get("/api/v1/surveys/pair/waves/Q1/alerts").json()
    ]


def test_run_history_pagination_lists_latest_run_of_every_week(faulty_survey, faulty_survey_users):
    with begin_transaction() as session:
        common_values = {
            "survey_id": get_survey(session, FAULTY_SURVEY_NAME).id,
            "data_version": 0,
            "settings": {},
            "seed": 0,
        }
        session.add_all(
            Run(wave=f"W{wave}", as_of_week=week, **common_values) for wave in range(9) for week in (1, 2, 2)
        )
    first_page_links = extract_links(faulty_survey_users.viewer.get(f"{faulty_survey.page_url}/weeks").text)
    second_page_links = extract_links(
        faulty_survey_users.viewer.get(next(link for link in first_page_links if "before=" in link)).text
    )
    run_ids = sorted(int(link.split("=")[1]) for link in first_page_links + second_page_links if "?run=" in link)
    assert run_ids == [1, *(run_id for wave in range(9) for run_id in (2 + 3 * wave, 4 + 3 * wave))]
