"""The API for imports, stored rows and survey settings."""

from copy import deepcopy
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.imports import archives, limits
from fieldcast.app.imports.tables import UploadChunk
from fieldcast.app.imports.upload_storage import discard_stale_uploads
from fieldcast.app.records.tables import Import
from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, FieldOffice
from tests.support.web import create_client, run_cli, run_queued_jobs

SURVEYS_URL = "/api/v1/surveys"


@pytest.fixture
def api_client(field_office, create_users):
    """The manager's client, with the survey's API URL as its base URL."""
    client = create_users(field_office.name).manager
    client.base_url = f"http://localhost{SURVEYS_URL}/{field_office.name}"
    return client


def count_upload_chunks():
    with begin_transaction() as session:
        return session.scalar(select(func.count()).select_from(UploadChunk))


def test_upload_creates_survey_and_enqueues_refit(field_office, create_users):
    client = create_users(field_office.name).administrator
    files = [
        ("file", ("timesheets.csv", f"{TIMESHEETS_HEADER}a,2024-01-02,5\n")),
        ("file", ("../../waves.csv", WAVES_CSV)),
    ]
    response = client.post(f"{SURVEYS_URL}/fresh/imports", files=files)
    assert (response.status_code, response.json()["state"]) == (202, "done")
    assert client.get(f"{SURVEYS_URL}/fresh/imports/{response.json()['import_id']}").json() == response.json()
    assert client.get(f"{SURVEYS_URL}/fresh").json()["rows"]["timesheets"] == 1
    assert client.get(f"{SURVEYS_URL}/fresh/refit").json()["state"] == "queued"


def test_invalid_upload_returns_error_location_and_creates_no_survey(field_office, create_users):
    client = create_users(field_office.name).administrator
    response = client.post(
        f"{SURVEYS_URL}/never/imports", files={"file": ("hours.csv", f"{TIMESHEETS_HEADER}a,2024-01-02,lots\n")}
    )
    assert (response.status_code, response.headers["Content-Type"]) == (422, "application/problem+json")
    [error] = response.json()["errors"]
    assert [error[key] for key in ("file", "line", "column", "value")] == ["hours.csv", 2, "hours", "lots"]
    assert (response.json()["code"], error["reason"]) == ("bad-file", "invalid-number")
    assert "7:30" in error["remedy"]
    assert client.get(f"{SURVEYS_URL}/never").status_code == 404


def test_import_token_cannot_read_cells_in_other_users_reports(field_office):
    view = field_office.import_files(interviewers="interviewer_id,hourly_rate\na,about 21\n", good_rows=True)
    client = create_client(token=run_cli("token", "create", "feed", "--scope", "import").stdout.strip())
    response = client.get(f"{SURVEYS_URL}/{field_office.name}/imports/{view.import_id}")
    assert response.json()["files"][0]["held_back"] == 1
    assert "about 21" not in response.text


def test_push_updates_only_columns_present_in_each_row(api_client, field_office):
    rows = [{"interviewer_id": "a", "team": "North", "hourly_rate": 20}, {"interviewer_id": "b", "team": "South"}]
    api_client.post("tables/interviewers/rows", json={"rows": rows})
    rows = [{"interviewer_id": "a", "team": None}, {"interviewer_id": "b", "hourly_rate": 1.234}]
    view = api_client.post("tables/interviewers/rows", json={"rows": rows}).json()
    assert field_office.list_rows("interviewers", "hourly_rate", "team") == [(1.234, "South"), (20, None)]
    assert [(report["read"], report["changed"]) for report in view["files"]] == [(2, 2)]
    invalid_response = api_client.post(
        "tables/interviewers/rows", json={"rows": [*rows, {"interviewer_id": "c", "team": "x", "end_date": 3}]}
    )
    assert invalid_response.json()["errors"][0]["line"] == 3

    api_client.post("tables/interviewers/deletions", json={"rows": [{"interviewer_id": "b"}]})
    assert api_client.post(f"imports/{view['import_id']}/undo").json()["undone_by"]
    assert field_office.list_rows("interviewers", "hourly_rate", "team") == [(20, "North")]


def test_deletion_matches_calls_and_timesheets_by_key(api_client, field_office):
    field_office.import_files(
        calls=f"call_id,{CALLS_HEADER}c1,x,a,2024-01-02,contact\n,y,a,2024-01-02 09:00,contact\n"
        ",z,a,2024-01-02,contact\n"
    )
    field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,5\na,2024-01-03,6\n")
    api_client.post("tables/calls/deletions", json={"rows": [{"call_id": "c1"}]})
    api_client.post(
        "tables/calls/deletions", json={"rows": api_client.get("tables/calls/rows?case_id=y").json()["rows"]}
    )
    api_client.post("tables/timesheets/deletions", json={"rows": [{"interviewer_id": "a", "date": "2024-01-02"}]})
    assert (field_office.list_rows("calls", "case_id"), field_office.list_rows("timesheets", "hours")) == (["z"], [6])


@pytest.mark.parametrize("table", ["calls", "timesheets", "cases"])
def test_pagination_returns_each_row_once_during_imports(any_field_office, create_users, table):
    def build_csv(numbers, day):
        return {
            "calls": CALLS_HEADER + "".join(f"c{n},p{n},2024-01-{day} 10:00,contact\n" for n in numbers),
            "timesheets": TIMESHEETS_HEADER + "".join(f"p{n},2024-01-{day},1\n" for n in numbers),
            "cases": "wave,case_id,interviewer_id\n" + "".join(f"Q{day},c{n},p{n}\n" for n in numbers),
        }[table]

    any_field_office.import_files(**{table: build_csv(range(7), "09")})
    client, interviewer_ids, cursor = create_users(any_field_office.name).manager, [], ""
    while cursor is not None:
        page = client.get(
            f"{SURVEYS_URL}/{any_field_office.name}/tables/{table}/rows", params={"limit": 3, "after": cursor}
        ).json()
        interviewer_ids, cursor = interviewer_ids + [row["interviewer_id"] for row in page["rows"]], page["next"]
        any_field_office.import_files(**{table: build_csv([100 + len(interviewer_ids)], "02")})
    assert sorted(interviewer_ids) == [f"p{n}" for n in range(7)]


def test_conditional_get_returns_304_only_to_authorized_users(api_client, field_office, create_users):
    field_office.import_files(waves=WAVES_CSV)
    for url in ("tables/waves/rows", "export", "settings"):
        etag_headers = {"If-None-Match": api_client.get(url).headers["ETag"]}
        response = api_client.get(url, headers=etag_headers)
        assert (response.status_code, response.content) == (304, b"")
    assert (
        create_users(field_office.name)
        .viewer.get(f"{SURVEYS_URL}/{field_office.name}/settings", headers=etag_headers)
        .status_code
        == 403
    )
    api_client.patch("settings", json={"currency": "EUR"})
    assert api_client.get("settings", headers=etag_headers).status_code == 200


def test_survey_can_be_created_and_configured(field_office, create_users):
    client, prices = (
        create_users(field_office.name).administrator,
        {"interview": 40, "waves": {"Q3": {"hourly_rate": 22}}},
    )
    assert client.post(SURVEYS_URL, json={"name": "made", "settings": {"prices": prices}}).status_code == 201
    assert client.post(SURVEYS_URL, json={"name": "made"}).status_code == 409
    assert "made" in [survey["name"] for survey in client.get(SURVEYS_URL).json()]
    url = f"{SURVEYS_URL}/made/settings"
    client.put(url, json=client.get(url).json() | {"currency": "EUR"})
    assert FieldOffice(None, "made").survey_row.settings.prices.get_wave_prices("Q3").interview == 40
    settings = client.patch(url, json={"prices": {"interview": None, "overhead_rate": 0.3}}).json()
    assert (settings["currency"], settings["prices"]["interview"], settings["prices"]["overhead_rate"]) == (
        "EUR",
        0,
        0.3,
    )
    assert client.patch(url, json={"outcomes": {"1": "done"}}).status_code == 422


def test_uploads_queue_in_order_behind_large_upload(database, create_users, monkeypatch):
    monkeypatch.setattr(archives, "MAX_INLINE_BYTES", 60)
    client, url = create_users("big").manager, f"{SURVEYS_URL}/big/imports"
    texts = (
        TIMESHEETS_HEADER + "a,2024-01-02,1\n" * 5,
        f"{TIMESHEETS_HEADER}a,2024-01-02,7\n",
        TIMESHEETS_HEADER + "a,soon,1\n" * 5,
    )
    views = [client.post(url, files={"file": ("hours.csv", text)}).json() for text in texts]
    assert [view["state"] for view in views] == ["queued"] * 3
    run_queued_jobs()
    history = client.get(url).json()["imports"]
    assert [view["state"] for view in history] == ["failed", "done", "done"]
    assert "line 2, column date" in history[0]["error"]
    assert (FieldOffice(None, "big").list_rows("timesheets", "hours"), count_upload_chunks()) == ([7], 0)


def test_stored_report_without_error_reasons_is_readable(api_client, field_office):
    view = field_office.import_files(timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,lots\n", good_rows=True)
    with begin_transaction() as session:
        import_row = session.get_one(Import, view.import_id)
        [report] = deepcopy(import_row.files)
        assert report["faults"][0].pop("reason") == "invalid-number"
        import_row.files = [report]
    [error] = api_client.get(f"imports/{view.import_id}").json()["files"][0]["faults"]
    assert (error["reason"], error["value"]) == (None, "lots")


def test_unconfirmed_draft_expires_after_one_day(sqlite, create_users):
    create_users("s").manager.post("/surveys/s/imports", files={"file": ("waves.csv", WAVES_CSV)})
    discard_stale_uploads()
    assert count_upload_chunks() == 1
    with begin_transaction() as session:
        session.execute(update(Import).values(created_at=utc_now() - timedelta(hours=25)))
    discard_stale_uploads()
    assert count_upload_chunks() == 0


def test_oversized_request_returns_413_problem_document(api_client, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "bytes in an upload", 100)
    response = api_client.post("imports", files={"file": ("waves.csv", WAVES_CSV * 5)})
    assert (response.status_code, response.headers["Content-Type"]) == (413, "application/problem+json")
    assert (response.json()["code"], response.json()["reason"]) == ("too-large", "request-too-large")
    assert "100 bytes in an upload" in response.json()["detail"]
