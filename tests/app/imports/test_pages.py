"""The upload, mapping and report pages."""

import gzip
import re

import pytest
from playwright.sync_api import expect

from fieldcast.app.imports import archives
from tests.support.field_office import FieldOffice
from tests.support.web import assert_accessible, run_queued_jobs

UNMAPPED_CALLS_CSV = "Line,Who,Day,Clock,RC\n001,ann,{},14:30,7\n002,ann,{},09:15,1\n"


def upload_files(page, *paths, button="Upload"):
    page.locator("input[type=file]").set_input_files(paths)
    page.get_by_role("button", name=button).click()


def update_preview(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Update the preview").click()


def add_wave(page, name, start, weeks):
    page.locator("#waves").evaluate("details => details.open = true")
    for label, value in (("Name of the wave", name), ("First day of week 1", start), ("Weeks in all", weeks)):
        page.get_by_label(label).fill(value)
    with page.expect_navigation():
        page.get_by_role("button", name="Add the wave").click()


def test_draft_is_stored_on_confirmation_and_saved_mapping_skips_preview(field_office, create_users):
    manager, url = create_users(field_office.name).manager, f"/surveys/{field_office.name}/imports"
    draft = manager.post(url, files={"file": ("hours.csv", "Employee ID,Date,Hrs\n<b>7,2024-01-02,7:30\n")})
    assert "Ready to import: 1 added." in draft.text
    assert "<b>" not in draft.text
    assert field_office.list_rows("timesheets") == []
    assert "Imported: 1 added." in manager.post(draft.url, data={"action": "confirm"}).text
    assert "Imported: 1 added." in manager.post(draft.url, data={"action": "confirm"}).text

    second_response = manager.post(
        url, files={"file": ("week 2.csv", "Employee ID,Date,Hrs,Expenses\n8,2024-01-09,2,5\n")}
    )
    assert "Imported: 1 added." in second_response.text
    assert field_office.list_rows("timesheets", "hours", "expenses") == [(2, 5), (7.5, None)]
    invalid_draft = manager.post(url, files={"file": ("week 3.csv", "Employee ID,Date,Hrs\n8,2024-01-16,many\n")})
    assert "1 row cannot be read yet." in manager.post(invalid_draft.url, data={"action": "confirm"}).text
    assert "Nothing was stored" in manager.post(invalid_draft.url, data={"action": "discard"}).text


def test_mapping_page_offers_unknown_codes_and_extra_columns(field_office, create_users):
    files = [
        ("file", ("calls.csv", "case_id,called_at,outcome\n1,2024-01-02,17\n")),
        ("file", ("cases.csv", "wave,case_id,region,surname\nQ1,1,North,Lee\n")),
    ]
    html = create_users(field_office.name).manager.post(f"/surveys/{field_office.name}/imports", files=files).text
    assert "Choose its meaning below." in html
    assert "1 not known" in html
    checkboxes = re.findall(r'name="0.store" value="(\w+)"( checked)?', html)
    assert checkboxes == [("region", " checked"), ("surname", "")]
    assert re.findall(r'name="0.personal" value="(\w+)"', html) == ["surname"]


def test_large_file_is_previewed_from_sample_and_imported_by_worker(sqlite, create_users, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_INLINE_BYTES", 100)
    monkeypatch.setattr(archives, "SAMPLE_BYTES", 100)
    manager = create_users("big").manager
    text = "interviewer_id,team\n" + "".join(f"p{n},North\n" for n in range(50))
    draft = manager.post("/surveys/big/imports", files={"file": ("staff.csv", text.encode("utf-16"))})
    assert "Ready to import: 3 added." in draft.text
    assert "Waiting for a worker" in manager.post(draft.url, data={"action": "confirm"}).text
    run_queued_jobs()
    assert "Imported: 50 added." in manager.get(draft.url).text
    assert len(FieldOffice(tmp_path, "big").list_rows("interviewers")) == 50


def test_small_archive_of_large_file_is_imported_in_full(sqlite, create_users, tmp_path, monkeypatch):
    manager, url = create_users("s").manager, "/surveys/s/imports"
    draft = manager.post(url, files={"file": ("staff.csv", "interviewer_id,team\na,North\n")})
    manager.post(draft.url, data={"action": "confirm"})
    monkeypatch.setattr(archives, "MAX_INLINE_BYTES", 5000)
    monkeypatch.setattr(archives, "SAMPLE_BYTES", 100)
    text = "interviewer_id,team\n" + "a,North\n" * 1000 + "z,South\n"
    manager.post(url, files={"file": ("staff.csv.gz", gzip.compress(text.encode()))})
    run_queued_jobs()
    assert FieldOffice(tmp_path, "s").list_rows("interviewers", "team") == ["North", "South"]


def test_saved_mapping_does_not_match_other_table_with_similar_header(field_office, create_users):
    manager = create_users(field_office.name).manager
    draft = manager.post(
        f"/surveys/{field_office.name}/imports", files={"file": ("a.csv", "interviewer_id,hourly_rate\na,20\n")}
    )
    manager.post(draft.url, data={"action": "confirm"})
    pay_rates_path = field_office.write_file("b.csv", "interviewer_id,from_date,hourly_rate\na,2024-01-01,22\n")
    assert field_office.import_files(pay_rates_path).files[0].table == "pay_rates"


def test_import_pages_require_manager_role(field_office, create_users):
    users = create_users(field_office.name)
    view = field_office.import_files(interviewers="interviewer_id,hourly_rate\na,20\n")
    pages = ["imports", f"imports/{view.import_id}", "quality", "export"]
    for client, status in (
        (users.manager, 200),
        (users.supervisor, 403),
        (users.viewer, 403),
        (users.outsider, 404),
    ):
        assert {client.get(f"/surveys/{field_office.name}/{page}").status_code for page in pages} == {status}
    assert users.viewer.post(f"/surveys/{field_office.name}/imports/{view.import_id}/undo").status_code == 403
    assert users.viewer.post("/new", data={"name": "mine"}).status_code == 403


@pytest.mark.long
def test_browser_mapping_is_saved_and_reused(sqlite, create_users, start_server, open_page, tmp_path):
    field_office = FieldOffice(tmp_path, "own")
    page = open_page(start_server(), create_users("own").manager, "/surveys/own/imports")
    assert_accessible(page)
    upload_files(page, field_office.write_file("export.csv", UNMAPPED_CALLS_CSV.format("03/02/2024", "04/02/2024")))
    with page.expect_navigation():
        page.get_by_label("Holds").select_option("calls")
    for target, heading in (("case_id", "Line"), ("interviewer_id", "Who"), ("called_at", "Day"), ("outcome", "RC")):
        page.get_by_label(re.compile(f"^{target}")).select_option(label=heading)
    page.get_by_text("in several columns").click()
    page.get_by_label("Time of day").select_option(label="Clock")
    expect(page.get_by_role("button", name="Confirm the import")).to_be_disabled()
    update_preview(page)
    expect(page.get_by_text("could have the day or the month first")).to_be_visible()
    page.get_by_label("Date order").select_option("day-first")
    page.get_by_label("7 (1)").select_option(label="noncontact")
    page.get_by_label("1 (1)").select_option(label="interview")
    assert_accessible(page)
    update_preview(page)
    expect(page.get_by_role("cell", name="2024-02-03 14:30:00")).to_be_visible()
    page.get_by_role("button", name="Confirm the import").click()
    expect(page.get_by_text("Imported: 2 added.")).to_be_visible()
    assert_accessible(page)

    page.get_by_role("link", name="Import more").click()
    upload_files(page, field_office.write_file("export (1).csv", UNMAPPED_CALLS_CSV.format("10/02/2024", "11/02/2024")))
    expect(page.get_by_text("Imported: 2 added.")).to_be_visible()
    assert field_office.list_rows("calls", "called_at", "outcome")[-1] == ("2024-02-11T09:15:00", "interview")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("is undone.")).to_be_visible()
    assert len(field_office.list_rows("calls")) == 2


@pytest.mark.long
def test_browser_imports_raw_ess_files_and_reports_data_errors(
    sqlite, create_users, start_server, open_page, shared_directory, tmp_path
):
    page = open_page(start_server(), create_users("other").administrator, "/new")
    page.get_by_label("survey's name").fill("ESS")
    upload_files(page, *(shared_directory / "data/ess7-uk/raw").iterdir(), button="Create the survey")
    add_wave(page, "main_2014", "2014-08-25", "27")
    add_wave(page, "topup_2015", "2015-09-28", "9")
    page.get_by_role("region", name="cases.csv").get_by_label("Wave of rows that name none").select_option("main_2014")
    for code, choice in (
        ("other_information", "contact"),
        ("unknown (", "noncontact"),
        ("Information through", "other"),
    ):
        page.get_by_label(code).select_option(label=choice)
    with page.expect_navigation():
        page.get_by_label("Take the good rows").check()
    page.get_by_role("button", name="Confirm the import").click()

    calls = page.locator("section", has_text="as calls").inner_text()
    assert all(text in calls for text in ("25,899 read", "143 held back", "column date: the cell is blank"))
    assert all(text in calls for text in ("55 duplicate", "Interviews among the rows that cannot be read: 121"))
    page.get_by_role("link", name="Check data quality").click()
    assert_accessible(page)
    headings = page.locator("h2").all_inner_texts()
    for expected_heading in (
        "76 Calls with no time of day",
        "4 Calls with no interviewer",
        "1 Cases interviewed more than once",
    ):
        assert expected_heading in headings
    # The 160 with no call at all, and two whose only calls have no date.
    assert "162 Cases never called" in headings
    assert [len(FieldOffice(tmp_path, "ESS").list_rows(table)) for table in ("cases", "responses")] == [5600, 2264]
