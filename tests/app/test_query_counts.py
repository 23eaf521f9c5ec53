"""The number of SQL queries per page or API read is bounded and independent of the survey's size and history."""

from sqlalchemy import event

from fieldcast.app.core.database import begin_transaction, get_engine
from fieldcast.app.core.memory_cache import CACHE
from fieldcast.app.runs.tables import Run
from fieldcast.models.simulation import Design, simulate
from tests.support.example_survey import EXAMPLE_WEEK, import_and_refit_simulation

PAGE_URL, API_URL = "/surveys/{survey}", "/api/v1/surveys/{survey}/waves/{wave}"
# The limits with an empty and with a filled in-memory cache.
MAX_QUERY_COUNTS_BY_URL = {
    PAGE_URL: (12, 7),
    PAGE_URL + "/report": (18, 7),
    PAGE_URL + "/alerts": (9, 7),
    PAGE_URL + "/hours": (6, 5),
    PAGE_URL + "/accuracy": (5, 5),
    PAGE_URL + "/planner": (12, 6),
    PAGE_URL + "/planner/scenarios": (8, 6),
    PAGE_URL + "/planner/cases": (6, 5),
    PAGE_URL + "/planner/decisions": (7, 7),
    PAGE_URL + "/evidence": (10, 5),
    PAGE_URL + "/fieldwork": (11, 5),
    PAGE_URL + "/fieldwork/rates": (9, 5),
    PAGE_URL + "/balance": (10, 5),
    PAGE_URL + "/cases": (9, 5),
    PAGE_URL + "/interviewers": (11, 5),
    PAGE_URL + "/interviewer?id=0001": (17, 10),
    PAGE_URL + "/weeks": (5, 5),
    PAGE_URL + "/settings": (4, 4),
    PAGE_URL + "/settings/prices": (5, 5),
    PAGE_URL + "/settings/rows/interviewers": (6, 6),
    API_URL + "/overview": (8, 5),
    API_URL + "/alerts": (7, 5),
    API_URL + "/forecast": (4, 3),
    API_URL + "/recommendation": (4, 3),
    API_URL + "/spending": (6, 3),
    API_URL + "/decisions": (4, 4),
    API_URL + "/fieldwork": (8, 3),
    API_URL + "/balance": (7, 3),
    API_URL + "/cases": (5, 3),
    API_URL + "/interviewers": (7, 3),
}


def count_queries(client, url):
    """Count SELECT statements only: whether a request updates its token's last use depends on the clock."""
    statements = []

    def record_statement(statement, **_):
        statements.append(statement)

    event.listen(get_engine(), "before_cursor_execute", record_statement, named=True)
    try:
        assert client.get(url).status_code == 200, url
    finally:
        event.remove(get_engine(), "before_cursor_execute", record_statement)
    return sum(statement.lstrip().startswith(("SELECT", "WITH")) for statement in statements)


def count_queries_by_url(client, survey_name, wave_name):
    counts_by_url = {}
    for url_template in MAX_QUERY_COUNTS_BY_URL:
        url = url_template.format(survey=survey_name, wave=wave_name)
        CACHE.clear()
        counts_by_url[url_template] = count_queries(client, url), count_queries(client, url)
    return counts_by_url


def add_history(survey, manager):
    """Add rows to the tables that pages list, so that one query per row would change the counts."""
    wave_url = f"/api/v1/surveys/{survey.name}/waves/{survey.wave}"
    for index in range(3):
        manager.post(f"{wave_url}/decisions", json={"switch_week": 11, "note": f"Note {index}"}).raise_for_status()
    for alert in manager.get(f"{wave_url}/alerts").json():
        manager.put(f"{wave_url}/alerts/{alert['id']}/acknowledgement").raise_for_status()
    with begin_transaction() as session:
        values = {"survey_id": survey.id, "data_version": 0, "settings": {}, "seed": 0}
        session.add_all(Run(wave=f"W{index}", as_of_week=week, **values) for index in range(3) for week in (1, 2))


def test_query_counts_are_bounded_and_independent_of_survey_size(example_survey, create_users, tmp_path):
    small_simulation = simulate(Design(waves=1, interviewers=3, cases=300), seed=2)
    import_and_refit_simulation(small_simulation, EXAMPLE_WEEK, tmp_path / "files", "small")
    manager = create_users(example_survey.name).manager
    add_history(example_survey, manager)

    small_counts = count_queries_by_url(create_users("small").manager, "small", "Q1")
    large_counts = count_queries_by_url(manager, example_survey.name, example_survey.wave)
    assert large_counts == small_counts
    for url, (uncached_count, cached_count) in large_counts.items():
        max_uncached_count, max_cached_count = MAX_QUERY_COUNTS_BY_URL[url]
        assert 0 < cached_count <= max_cached_count and uncached_count <= max_uncached_count, url
