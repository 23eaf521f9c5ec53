"""Records a fixture that later versions must open: `python -m tests.app.operations.releases NAME`.

A fixture is a backup, an export, and the API responses and row counts of the version that wrote them.
"""

import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fieldcast.models.simulation import Design, simulate
from tests.support.database_dump import dump_tables
from tests.support.databases import use_installation
from tests.support.web import Users, run_cli, run_queued_jobs

FIXTURE_DIRECTORY = Path(__file__).with_name("released")
OPEN_SURVEY_URL, CLOSED_SURVEY_URL = "/api/v1/surveys/example", "/api/v1/surveys/adopted"
OPEN_WAVE_URL = f"{OPEN_SURVEY_URL}/waves/Q2"
WHAT_IF = {"pay_change": 0.1, "phase2_effect": 1.5}
# Every read of a run whose response does not depend on today's date.
RUN_RESOURCES = (
    *("forecast", "recommendation", "evidence", "spending", "case-ranking", "scenarios", "decisions"),
    *("fieldwork", "calling", "rates", "balance", "interviewers"),
)
SURVEY_RESOURCES = ("backtest", "tuning", "weights/1", "areas/1", "areas/2")


def list_urls(client):
    urls = [f"{OPEN_SURVEY_URL}/{resource}" for resource in SURVEY_RESOURCES]
    urls += [f"{OPEN_WAVE_URL}/{resource}?week={week}" for week in (5, 6) for resource in RUN_RESOURCES]
    urls += [f"{CLOSED_SURVEY_URL}/waves/Q1/{resource}" for resource in (*RUN_RESOURCES, "subsample")]
    return [url for url in urls if client.get(url).is_success]


def import_week(simulation, survey_name, week, directory):
    simulation.write(directory / f"{survey_name}-{week}", week)
    run_cli("import", survey_name, directory / f"{survey_name}-{week}")
    assert {job.state for job in run_queued_jobs()} == {"done"}


def populate_open_survey(client, directory):
    """Two weekly runs, both studies, a scenario, weights, and unit-level and area-level estimates."""
    simulation = simulate(Design(waves=2, interviewers=4, cases=200), seed=1)
    import_week(simulation, "example", 5, directory)
    client.post(f"{OPEN_SURVEY_URL}/tuning").raise_for_status()
    run_queued_jobs()
    import_week(simulation, "example", 6, directory)
    estimation = {"wave": "Q1", "outcome": "wellbeing_score", "area": "region"}
    for url, body in [
        (f"{OPEN_WAVE_URL}/scenarios", {"name": "Higher pay", "controls": WHAT_IF}),
        (f"{OPEN_SURVEY_URL}/weights", {"wave": "Q1", "models": "lasso", "replicates": 5}),
        (f"{OPEN_SURVEY_URL}/areas", estimation),
        (f"{OPEN_SURVEY_URL}/areas", estimation | {"method": "fay_herriot"}),
    ]:
        client.post(url, json=body).raise_for_status()
    assert {job.state for job in run_queued_jobs()} == {"done"}


def populate_closed_survey(client, directory):
    """An adopted switch with its subsample, and runs before, during and after phase two."""
    simulation = simulate(Design(waves=1, interviewers=4, cases=200), seed=2)
    import_week(simulation, "adopted", 10, directory)
    decision = {"switch_week": 11, "end_week": 12, "fraction": 0.5, "note": "As planned.", "seed": 1}
    client.post(f"{CLOSED_SURVEY_URL}/waves/Q1/decisions", json=decision).raise_for_status()
    for week in (11, 12):
        import_week(simulation, "adopted", week, directory)


def write_expected_results(client, name):
    expected = {
        "responses": {url: client.get(url).json() for url in list_urls(client)},
        "what_if": client.post(f"{OPEN_WAVE_URL}/what-if", json=WHAT_IF).raise_for_status().json(),
        "survey_rows": json.loads(run_cli("status", "example", "--json").stdout)["rows"],
        "row_counts": {table: len(rows) for table, rows in dump_tables().items() if rows},
    }
    (FIXTURE_DIRECTORY / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


def write_fixture(name):
    with TemporaryDirectory() as directory, use_installation(Path(directory) / "home"):
        client = Users("example").administrator
        populate_open_survey(client, Path(directory))
        populate_closed_survey(client, Path(directory))
        (FIXTURE_DIRECTORY / f"{name}.zip").write_bytes(client.get(f"{OPEN_SURVEY_URL}/export").content)
        write_expected_results(client, name)
        run_cli("backup", FIXTURE_DIRECTORY / f"{name}.backup")


if __name__ == "__main__":
    write_fixture(sys.argv[1])
