"""Data stored by each release must open, whole, in this version. `releases.py` records the fixtures."""

import gzip
import json
from collections import Counter
from io import BytesIO

import numpy as np
import pyarrow.parquet as pq
import pytest
from alembic import command as alembic
from alembic.config import Config
from sqlalchemy import MetaData, text, update

from fieldcast.app.areas import service as area_storage
from fieldcast.app.core.database import begin_transaction, create_database_engine, get_database_url
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.migrations import list_revisions
from fieldcast.app.core.stored_formats import FORMAT_VERSION
from fieldcast.app.operations.backups import open_backup
from fieldcast.app.operations.table_copy import copy_tables
from fieldcast.app.runs import artifacts, studies
from fieldcast.app.runs.storage import enqueue_refits_after_upgrade
from fieldcast.app.runs.tables import RefitState, Run
from fieldcast.app.web.navigation import MENU_SECTIONS
from fieldcast.app.weights import service as weight_storage
from tests.app.operations.releases import FIXTURE_DIRECTORY, OPEN_SURVEY_URL, OPEN_WAVE_URL, WHAT_IF
from tests.support.database_dump import dump_tables
from tests.support.web import run_cli, run_queued_jobs, wait_until

FIXTURES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.backup"))
COMPLETE_FIXTURE = "0002-d6c6bed"
ARTIFACT_CODECS = {
    value.codec.name: value.codec for value in vars(artifacts).values() if isinstance(value, artifacts.Artifact)
}


def load_expected(fixture):
    return json.loads(gzip.decompress((FIXTURE_DIRECTORY / f"{fixture}.json.gz").read_bytes()))


def restore_fixture(fixture):
    run_cli("restore", FIXTURE_DIRECTORY / f"{fixture}.backup", "--keep-tokens")


def install_released_schema(fixture):
    """Create the fixture's own schema and rows, without using the current table definitions."""
    engine = create_database_engine(get_database_url())
    with (
        (FIXTURE_DIRECTORY / f"{fixture}.backup").open("rb") as file,
        open_backup(file) as backup,
        backup.connect() as source,
        engine.begin() as target,
    ):
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", "fieldcast.migrations:")
        alembic.upgrade(config, source.scalar(text("SELECT version_num FROM alembic_version")))
        metadata = MetaData()
        metadata.reflect(target, only=lambda name, _: name != "alembic_version")
        copy_tables(source, target, metadata.sorted_tables)
    engine.dispose()


def flatten_json(value, path=()):
    """Map the path of each scalar in a JSON document to its value."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: scalar for key, item in items for leaf, scalar in flatten_json(item, (*path, key)).items()}


def assert_contains_json(actual, expected, rel=0):
    """A later version may add fields, but may not drop or change one."""
    actual_by_path = flatten_json(actual)
    for path, value in flatten_json(expected).items():
        assert actual_by_path[path] == (pytest.approx(value, rel=rel) if isinstance(value, float) else value), path


def assert_responses_unchanged(client, fixture):
    for url, expected in load_expected(fixture)["responses"].items():
        assert_contains_json(client.get(url).raise_for_status().json(), expected, rel=1e-9)


def count_stored_values(body):
    """The multiset of values in a stored body, read without Fieldcast's codecs and regardless of field names."""
    if body.startswith(b"PAR1"):
        return Counter(repr(column.to_pylist()) for column in pq.read_table(BytesIO(body)).columns)
    if not body.startswith(b"PK"):
        return Counter(flatten_json(json.loads(body)).values())
    values = Counter()
    for array in np.load(BytesIO(body)).values():
        is_json = array.dtype == np.uint8
        values += count_stored_values(array.tobytes()) if is_json else Counter([(array.shape, array.tobytes())])
    return values


def list_stored_results():
    """The codec, bytes and format version of every artifact, study and report in the database."""
    rows = dump_tables()
    version_by_run = {run.id: run.format_version for run in rows["runs"]}
    study_codecs = {codec.name: codec for codec in (studies.BACKTEST, studies.TUNING)}
    return [
        *((ARTIFACT_CODECS[part.name], part.body, version_by_run[part.run_id]) for part in rows["run_parts"]),
        *((study_codecs[study.kind], study.body, study.format_version) for study in rows["studies"]),
        *((weight_storage.REPORT_ADAPTER, row.report, row.format_version) for row in rows["weightings"]),
        *((area_storage.REPORT_ADAPTER, row.report, row.format_version) for row in rows["area_estimates"]),
    ]


def test_each_schema_revision_has_a_fixture():
    assert {fixture.partition("-")[0] for fixture in FIXTURES} == set(list_revisions())


@pytest.mark.parametrize("fixture", FIXTURES)
def test_migration_keeps_all_rows_and_api_responses(database, create_users, fixture):
    install_released_schema(fixture)
    run_cli("migrate")
    expected_counts, rows = load_expected(fixture)["row_counts"], dump_tables()
    assert {table: min(len(rows[table]), count) for table, count in expected_counts.items()} == expected_counts
    assert_responses_unchanged(create_users("example").administrator, fixture)


@pytest.mark.parametrize("fixture", FIXTURES)
def test_every_stored_result_decodes_with_all_its_values(sqlite, fixture):
    restore_fixture(fixture)
    results = list_stored_results()
    for codec, body, format_version in results:
        reencoded = codec.encode(codec.decode(body, format_version))
        assert not count_stored_values(body) - count_stored_values(reencoded), codec.name
    if fixture == COMPLETE_FIXTURE:
        assert len({codec.name for codec, _, _ in results}) == len(ARTIFACT_CODECS) + 4


@pytest.mark.parametrize("fixture", FIXTURES)
def test_restored_run_serves_pages_a_what_if_and_a_decision(sqlite, create_users, fixture):
    restore_fixture(fixture)
    client = create_users("example").administrator
    urls = [f"/surveys/example/{page.path}".rstrip("/") for pages in MENU_SECTIONS.values() for page in pages]
    assert [url for url in urls if client.get(url).status_code != 200] == []

    what_if = client.post(f"{OPEN_WAVE_URL}/what-if", json=WHAT_IF).raise_for_status().json()
    assert_contains_json(what_if["plans"], load_expected(fixture)["what_if"]["plans"], rel=1e-6)

    choice = {"switch_week": 7, "end_week": 9, "fraction": 0.5, "note": "Early switch.", "seed": 1}
    assert client.post(f"{OPEN_WAVE_URL}/decisions", json=choice).raise_for_status().json()["commits"]
    assert {job.state for job in run_queued_jobs()} == {"done"}
    best_plan = client.get(f"{OPEN_WAVE_URL}/recommendation").json()["best"]
    assert (best_plan["switch_week"], best_plan["end_week"], best_plan["fraction"]) == (7, 9, 0.5)


def test_upgrade_refits_only_the_latest_week(sqlite, create_users):
    restore_fixture(COMPLETE_FIXTURE)
    client, before = create_users("example").administrator, dump_tables()
    assert enqueue_refits_after_upgrade() == 2
    assert {job.state for job in run_queued_jobs()} == {"done"}

    after = dump_tables()
    old_runs, new_runs = after["runs"][: len(before["runs"])], after["runs"][len(before["runs"]) :]
    assert (old_runs, after["run_parts"][: len(before["run_parts"])]) == (before["runs"], before["run_parts"])
    assert [(run.wave, run.as_of_week) for run in new_runs] == [("Q2", 6), ("Q1", 12)]
    assert {run.format_version for run in new_runs} == {FORMAT_VERSION}
    assert [fit.run_id for fit in after["fits"]] == [run.id for run in new_runs]
    assert not client.get(f"{OPEN_SURVEY_URL}/weights/1").json()["data_changed"]
    assert enqueue_refits_after_upgrade() == 0


@pytest.mark.long
def test_worker_start_refits_surveys_fitted_by_other_code(example_survey, start_server):
    with begin_transaction() as session:
        session.execute(update(RefitState).values(code_version="other"))
    start_server(with_worker=True)
    assert wait_until(lambda: len(dump_tables()["runs"]) == 2, 180)


def test_released_export_imports_with_the_same_row_counts(sqlite):
    run_cli("import", "example", FIXTURE_DIRECTORY / f"{COMPLETE_FIXTURE}.zip")
    rows = json.loads(run_cli("status", "example", "--json").stdout)["rows"]
    assert_contains_json(rows, load_expected(COMPLETE_FIXTURE)["survey_rows"])


def test_run_in_a_newer_format_is_rejected(example_survey):
    with begin_transaction() as session:
        run = session.scalars(update(Run).values(format_version=FORMAT_VERSION + 1, tag="newer").returning(Run)).one()
    with pytest.raises(ConflictError) as error:
        artifacts.FORECAST.get(run)
    assert error.value.reason == "newer-format"


def test_unknown_stored_field_is_an_error_rather_than_a_default(example_survey):
    [body] = [part.body for part in dump_tables()["run_parts"] if part.name == "recommendation"]
    with pytest.raises(ValueError, match="renamed_field"):
        artifacts.RECOMMENDATION.codec.decode(body.replace(b'"currency"', b'"renamed_field"'), FORMAT_VERSION)
