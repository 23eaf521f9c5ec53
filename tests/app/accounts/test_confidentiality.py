"""Searches every response available to a viewer or supervisor for pay, and for another team's data.

Pay rates are scaled to millions per hour, so that a currency amount cannot be confused with any other number.
"""

import html
import re
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import pytest
from fastapi.routing import iter_route_contexts

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.pipeline.refit import refit_survey
from fieldcast.app.surveys.service import get_or_create_survey
from fieldcast.models.simulation import Design, simulate
from tests.app.accounts.routes import AUDIENCE_BY_ROUTE
from tests.support.databases import use_installation
from tests.support.smtp import SmtpServer
from tests.support.web import Users, get_application, run_queued_jobs

pytestmark = pytest.mark.long
SURVEY, WAVE, WEEK = "study", "Q3", 7
SURVEY_URL, WAVE_API_URL = f"/surveys/{SURVEY}", f"/api/v1/surveys/{SURVEY}/waves/{WAVE}"
PAY_SCALE = 100_003.7
AMOUNT_PATTERN = re.compile(r"(?:(?<=[$> ])\d{1,3}(?:,\d{3}){2,}|(?<![\w.])\d{7,})(?:\.\d+)?(?!\w)")


def make_values_distinctive(tables):
    """Give `tables` ids, names and pay rates that cannot occur by chance, and alternate the teams."""
    interviewers = tables["interviewers"]
    interviewers["team"] = [
        ("North", "South")[int(interviewer_id) % 2] for interviewer_id in interviewers["interviewer_id"]
    ]
    interviewers["name"] = "Name" + interviewers["interviewer_id"] + "x"
    interviewers["hourly_rate"] = (
        interviewers["hourly_rate"] * PAY_SCALE + interviewers["interviewer_id"].astype(int) * 977
    ).round(2)
    tables["waves"]["budget"] *= PAY_SCALE
    for table in tables.values():
        if "interviewer_id" in table:
            table["interviewer_id"] = "staff" + table["interviewer_id"]
    return tables


@pytest.fixture(scope="module")
def survey_users(tmp_path_factory):
    """The `Users` of a survey with two weeks' runs, a backtest, a subsample and a digest for each role."""
    directory, simulation = (
        tmp_path_factory.mktemp("confidential"),
        simulate(Design(waves=3, interviewers=8, cases=500), 2),
    )
    with use_installation(directory / "home"), pytest.MonkeyPatch.context() as monkeypatch:
        smtp_server, users = SmtpServer(directory, monkeypatch), Users(SURVEY, team="North")
        for week in (WEEK - 1, WEEK):
            users.tables = make_values_distinctive(
                {name: table.copy() for name, table in simulation.tables(week).items()}
            )
            for name, table in users.tables.items():
                table.to_csv(directory / f"{name}.csv", index=False)
            with begin_transaction() as session:
                survey = get_or_create_survey(session, SURVEY)
                import_paths(session, survey, list(directory.glob("*.csv")), "tests")
            refit_survey(survey.id)
        with begin_transaction() as session:
            enqueue_job(session, "backtest", survey.id)
        assert [job.error for job in run_queued_jobs() if job.error] == []
        choice = {"switch_week": WEEK + 1, "end_week": WEEK + 2, "fraction": 0.5, "note": "Sooner."}
        users.manager.post(f"{WAVE_API_URL}/decisions", json=choice).raise_for_status()
        smtp_server.start()
        for role in ("manager", "supervisor", "viewer"):
            users.manager.post(
                f"/api/v1{SURVEY_URL}/emails/test", json={"email": f"{role}@example.org"}
            ).raise_for_status()
        run_queued_jobs()
        users.mail = {
            mail["To"].partition("@")[0]: "\n".join(
                mail.get_body([subtype]).get_content() for subtype in ("plain", "html")
            )
            for mail in smtp_server.flush_outbox()
        }
        smtp_server.stop()
        yield users


def list_team_query_parameters(survey_users, team):
    interviewers, cases = survey_users.tables["interviewers"], survey_users.tables["cases"]
    interviewer_ids = interviewers["interviewer_id"][interviewers["team"] == team]
    team_cases = cases[(cases["wave"] == WAVE) & cases["interviewer_id"].isin(interviewer_ids)]
    interviewer_id, case_id = team_cases["interviewer_id"].iloc[0], team_cases["case_id"].iloc[0]
    return [("team", team), ("interviewer", interviewer_id), ("id", interviewer_id), ("id", case_id), ("q", case_id)]


def collect_query_parameter_names(dependant):
    return {field.name for field in dependant.query_params}.union(
        *map(collect_query_parameter_names, dependant.dependencies)
    )


@cache
def collect_responses(survey_users, role, url_pattern=""):
    """Return response text by URL for each member route, with each team's filters, and one link of each pattern."""
    query_parameters = [
        *list_team_query_parameters(survey_users, "North"),
        *list_team_query_parameters(survey_users, "South"),
        ("span", "remaining"),
    ]
    pending_urls = []
    for route in iter_route_contexts(get_application().routes):
        if AUDIENCE_BY_ROUTE.get(f"GET {route.path}") in ("member", "signed_in") and "GET" in route.methods:
            path = route.path.replace("{survey}", SURVEY).replace("{wave:path}", WAVE)
            accepted_names = collect_query_parameter_names(route.dependant)
            pending_urls += [
                path,
                *(f"{path}?{name}={value}" for name, value in query_parameters if name in accepted_names),
            ]
    text_by_url, followed_patterns = {"mail": survey_users.mail[role]}, set()
    while pending_urls:
        if (url := pending_urls.pop()) in text_by_url or not re.search(url_pattern, url):
            continue
        text_by_url[url] = text = html.unescape(getattr(survey_users, role).get(url).text)
        for link in re.findall(rf'(?:href|hx-get)="({SURVEY_URL}[^"#]*)', text):
            query = dict(parse_qsl(urlsplit(link).query))
            link_pattern = (urlsplit(link).path, query.get("download"), "download" in query or tuple(sorted(query)))
            # An xlsx download has the same rows as the CSV.
            if link_pattern not in followed_patterns and len(query) < 3 and ".xlsx" not in link:
                followed_patterns.add(link_pattern)
                pending_urls.append(link)
    return text_by_url


def extract_amounts(*texts):
    return {round(float(match.replace(",", ""))) for text in texts for match in AMOUNT_PATTERN.findall(str(text))}


@pytest.mark.parametrize("role", ["viewer", "supervisor"])
def test_pay_rates_and_itemised_costs_are_hidden_from_non_managers(survey_users, role):
    interviewer_responses = collect_responses(
        survey_users, "manager", url_pattern="/interviewer|/fieldwork.*(team|interviewer)="
    ) | {"mail": ""}
    confidential_amounts, wave_totals = extract_amounts(*interviewer_responses.values()), set()
    for week in (WEEK - 1, WEEK):
        for span in ("phase-two", "remaining"):
            forecast = survey_users.manager.get(f"{WAVE_API_URL}/forecast?span={span}&week={week}").json()
            confidential_amounts |= extract_amounts(forecast["interviewers"])
            wave_totals |= extract_amounts(forecast["total"])
        spending = survey_users.manager.get(f"{WAVE_API_URL}/spending?week={week}").json()["so_far"]
        confidential_amounts |= extract_amounts(spending)
        wave_totals |= extract_amounts([value for value in spending.values() if not isinstance(value, list)])
        wave_totals |= extract_amounts(survey_users.manager.get(f"{WAVE_API_URL}/recommendation?week={week}").text)
    confidential_amounts = (confidential_amounts - wave_totals) | extract_amounts(
        survey_users.tables["interviewers"]["hourly_rate"].tolist()
    )
    assert (
        len(confidential_amounts) > 100,
        bool(extract_amounts(survey_users.mail["manager"]) & (confidential_amounts | wave_totals)),
    ) == (True, True)

    text_by_url = collect_responses(survey_users, role)
    assert extract_amounts(*text_by_url.values()) & wave_totals
    leaks = [
        f"{url}: {leak}" for url, text in text_by_url.items() if (leak := extract_amounts(text) & confidential_amounts)
    ]
    assert not leaks, "\n".join(leaks)


def test_other_team_data_is_hidden_from_supervisor(survey_users):
    interviewers = survey_users.tables["interviewers"]
    team_ids, other_interviewers = (
        interviewers["interviewer_id"][interviewers["team"] == "North"],
        interviewers[interviewers["team"] == "South"],
    )
    case_tables = [survey_users.tables[name] for name in ("cases", "calls", "assignments")]
    team_case_ids = {case for table in case_tables for case in table["case_id"][table["interviewer_id"].isin(team_ids)]}
    confidential_values = {
        *other_interviewers["interviewer_id"],
        *other_interviewers["name"],
        *survey_users.tables["cases"]["case_id"],
    } - team_case_ids

    def find_leaks(role):
        # A response may echo its query parameters.
        tokens_by_url = {
            url: set(re.findall(r"[\w-]+", text)) - set(re.findall(r"[\w-]+", url))
            for url, text in collect_responses(survey_users, role).items()
        }
        assert any(matches & team_case_ids for matches in tokens_by_url.values())
        return [
            f"{url}: {sorted(matches & confidential_values)[:3]}"
            for url, matches in tokens_by_url.items()
            if matches & confidential_values
        ]

    assert len(find_leaks("viewer")) > 20
    assert not (matches := find_leaks("supervisor")), "\n".join(matches)
