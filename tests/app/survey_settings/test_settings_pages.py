"""The settings tabs: generated forms, editable rows, import mappings and the TOML editor."""

import re
import tomllib
from datetime import date
from html import unescape
from pathlib import Path
from typing import Literal, get_args

import pytest
from pydantic import BaseModel, Field

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.jobs.queue import find_latest_job
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.survey_settings.forms import build_form_fields
from fieldcast.app.survey_settings.row_tabs import ROW_TABS
from fieldcast.app.surveys.service import get_or_create_survey, get_survey
from fieldcast.models.survey.settings import SurveySettings
from tests.support.errors import get_error_reason

SETTINGS_URL = "/surveys/pilot/settings"
DOCS_DIRECTORY = Path(__file__).parents[3] / "docs"
WAVE_FORM = {"wave": "Q1", "start_date": "2026-01-05", "weeks": "12"}


@pytest.fixture
def manager(sqlite, create_users):
    return create_users("pilot").manager


def load_survey_row(name="pilot"):
    with begin_transaction() as session:
        return get_survey(session, name)


def load_rows(table):
    with begin_transaction() as session:
        return list_current_rows(session, load_survey_row(), table)


def list_setting_keys(model, prefix=""):
    for name, field_info in model.model_fields.items():
        if isinstance(field_info.default, BaseModel):
            yield from list_setting_keys(type(field_info.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def test_every_setting_is_documented():
    layout = get_args(SurveySettings.model_fields["layouts"].annotation)[1]
    text = (DOCS_DIRECTORY / "settings.md").read_text()
    assert [
        key for key in [*list_setting_keys(SurveySettings), *list_setting_keys(layout)] if f"| `{key}`" not in text
    ] == []


def test_every_setting_and_editable_column_has_form_field(manager):
    html = "".join(manager.get(SETTINGS_URL + tab).text for tab in ("", "/prices", "/phase-two"))
    expected_missing_keys = {"prices.waves", "columns", "outcomes", "layouts", "covariates.observed"}
    assert {key for key in list_setting_keys(SurveySettings) if f'name="{key}"' not in html} == expected_missing_keys
    for table, tab in ROW_TABS.items():
        assert set(tab.row_model.model_fields) == set(TABLE_SCHEMAS[table].column_names) - {"adopted"}


def test_form_field_input_type_follows_annotation():
    class ExampleSettings(BaseModel):
        days: int | None = Field(None, description="A hint.")
        mode: Literal["a", "b"] = "b"
        names: tuple[str, ...] = ()
        on: bool = True

    assert [
        (form_field.input_type, form_field.raw_values) for form_field in build_form_fields(ExampleSettings, {"days": 3})
    ] == [
        ("integer", ["3"]),
        ("select", ["b"]),
        ("textarea", []),
        ("checkbox", ["True"]),
    ]


def test_saving_tab_enqueues_refit_and_preserves_other_settings(database, create_users):
    manager = create_users("pilot").manager
    manager.post(SETTINGS_URL, data={"timezone": "Europe/Paris", "currency": "EUR", "forecast.model": "bart"})
    form_data = {"phase2.weeks": "3", "phase2.fixed_end": "on", "phase2.reissue": ["refusal", "noninterview"]}
    assert "Saved." in manager.post(SETTINGS_URL + "/phase-two", data=form_data).text
    assert load_survey_row().stored_settings == {
        "timezone": "Europe/Paris",
        "currency": "EUR",
        "forecast": {"model": "bart"},
        "phase2": {"weeks": 3, "fixed_end": True, "reissue": ["refusal", "noninterview"]},
    }
    with begin_transaction() as session:
        assert find_latest_job(session, "refit", load_survey_row().id).state == "queued"
    manager.post(SETTINGS_URL + "/phase-two", data={"phase2.weeks": ""})
    assert load_survey_row().settings.phase2 == SurveySettings().phase2


def test_saving_unchanged_settings_enqueues_no_refit(manager):
    assert "Nothing had changed" in manager.post(SETTINGS_URL, data={"timezone": "", "forecast.model": "ensemble"}).text
    assert load_survey_row().data_version == 0


@pytest.mark.parametrize(
    ("tab", "name", "value", "expected_message"),
    [
        ("", "timezone", "Paris", "This is not a time zone"),
        ("", "currency", "euro", "three capitals"),
        ("/prices", "prices.interview", "-5", "Enter 0 or more"),
        ("/prices", "prices.interview", "1,5", "with a point for decimals"),
        ("/prices", "prices.interview", "nan", "Enter a number"),
        ("/prices", "prices.overhead_rate", "30", "Enter 10 or less"),
        ("/phase-two", "phase2.weeks", "2.5", "Enter a whole number"),
    ],
)
def test_invalid_setting_shows_field_error_and_preserves_input(manager, tab, name, value, expected_message):
    valid_values = {"forecast.model": "bart", "prices.hourly_rate": "21.5", "phase2.fixed_end": "on"}
    response = manager.post(SETTINGS_URL + tab, data=valid_values | {name: value})
    assert response.status_code == 422
    assert re.search(
        rf'name="{name}"[^>]*aria-invalid="true"[^>]*value="{value}".*?{expected_message}', response.text, re.S
    )
    assert re.search(r'value="bart" selected|value="21.5"| checked>', response.text)
    assert load_survey_row().stored_settings == {}


def test_wave_prices_store_only_overrides(manager):
    name = "2026/Q1.b <i>"
    manager.post(SETTINGS_URL + "/rows/waves", data=WAVE_FORM | {"wave": name})
    response = manager.post(
        SETTINGS_URL + "/prices", params={"wave": name}, data={f"prices.waves.{name}.interview": "0"}
    )
    assert "<i>" not in response.text
    manager.post(SETTINGS_URL + "/prices", data={"prices.interview": "40", "prices.phase2_mailing": "8"})
    prices = load_survey_row().settings.prices
    assert (prices.interview, prices.get_wave_prices(name).interview, prices.get_wave_prices(name).phase2_mailing) == (
        40,
        0,
        8,
    )
    manager.post(SETTINGS_URL + "/prices", params={"wave": name})
    assert load_survey_row().settings.prices.waves == {}
    assert manager.get(SETTINGS_URL + "/prices?wave=Q9").status_code == 404


def test_observed_covariate_options_are_imported_columns(manager, tmp_path):
    (tmp_path / "waves.csv").write_text("wave,start_date,weeks\nQ1,2026-01-05,12\n")
    (tmp_path / "cases.csv").write_text("wave,case_id,dwelling_type,region\nQ1,1,flat,north\n")
    with begin_transaction() as session:
        import_paths(session, get_survey(session, "pilot"), [tmp_path / "waves.csv", tmp_path / "cases.csv"], "tests")
    options = re.findall(r'name="covariates.observed" value="(\w+)"', manager.get(SETTINGS_URL).text)
    assert options == ["dwelling_type", "region"]
    manager.post(SETTINGS_URL, data={"covariates.observed": "dwelling_type", "forecast.model": "ensemble"})
    assert load_survey_row().settings.covariates.observed == ("dwelling_type",)


def test_wave_row_create_update_delete(database, create_users):
    manager, waves_url = create_users("pilot").manager, SETTINGS_URL + "/rows/waves"
    manager.post(waves_url, data=WAVE_FORM | {"budget": "1.250", "phase2_week": "11", "phase2_fraction": "0.333"})
    assert [(row["budget"], row["phase2_fraction"]) for row in load_rows("waves")] == [(1.25, 0.333)]
    duplicate_response = manager.post(waves_url, data=WAVE_FORM)
    assert (duplicate_response.status_code, get_error_reason(duplicate_response)) == (422, "row-exists")
    assert 'value="0.333"' in manager.get(waves_url + "?wave=Q1").text
    manager.post(waves_url + "?wave=Q1", data=WAVE_FORM | {"wave": "Q2", "weeks": "10"})
    assert [(row["wave"], row["weeks"], row["budget"]) for row in load_rows("waves")] == [("Q1", 10, None)]
    manager.post(waves_url + "/remove?wave=Q1")
    assert load_rows("waves") == []


@pytest.mark.parametrize(
    ("invalid_values", "expected_message"),
    [({"weeks": ""}, "Fill this in"), ({"start_date": "soon"}, "Enter a date"), ({"phase2_week": "13"}, "phase2_week")],
)
def test_invalid_wave_is_rejected_and_input_is_preserved(manager, invalid_values, expected_message):
    response = manager.post(SETTINGS_URL + "/rows/waves", data=WAVE_FORM | {"budget": "90000"} | invalid_values)
    assert (response.status_code, expected_message in response.text, 'value="90000"' in response.text) == (
        422,
        True,
        True,
    )
    assert load_rows("waves") == []


def test_pay_rates_are_keyed_by_date_and_omitted_from_audit_log(manager):
    rates_url = SETTINGS_URL + "/rows/pay_rates"
    for from_date, rate in (("2026-01-01", "21.75"), ("2026-07-01", "23.25"), ("2027-01-01", "25")):
        manager.post(rates_url, data={"interviewer_id": "0042", "from_date": from_date, "hourly_rate": rate})
    manager.post(rates_url + "?interviewer_id=0042&from_date=2026-07-01", data={"hourly_rate": "24.25"})
    manager.post(rates_url + "/remove?interviewer_id=0042&from_date=2027-01-01")
    assert [tuple(row.values()) for row in load_rows("pay_rates")] == [
        ("0042", date(2026, 1, 1), 21.75),
        ("0042", date(2026, 7, 1), 24.25),
    ]
    audit_html = manager.get("/surveys/pilot/people/audit").text
    assert ("0042 from 2026-07-01" in audit_html, "24.25" in audit_html) == (True, False)


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("interviewers", {"interviewer_id": "7", "team": "North", "end_date": "2026-03-01"}),
        ("availability", {"interviewer_id": "7", "first_date": "2026-03-01", "last_date": "2026-03-08"}),
    ],
)
def test_interviewer_and_availability_rows_create_and_delete(manager, table, row):
    response = manager.post(f"{SETTINGS_URL}/rows/{table}", data=row)
    assert [{name: str(stored_row[name]) for name in row} for stored_row in load_rows(table)] == [row]
    edit_response = manager.get(unescape(re.search(r'<td[^>]*><a href="([^"]+)"', response.text)[1]))
    manager.post(unescape(re.search(r'formaction="([^"]+)"', edit_response.text)[1]))
    assert load_rows(table) == []


def test_pay_rate_for_unknown_interviewer_is_rejected(manager):
    manager.post(SETTINGS_URL + "/rows/interviewers", data={"interviewer_id": "0042"})
    rate = {"interviewer_id": "42", "from_date": "2026-01-01", "hourly_rate": "20"}
    response = manager.post(SETTINGS_URL + "/rows/pay_rates", data=rate)
    assert get_error_reason(response) == "interviewer-not-found"
    assert "interviewer 42" in response.text
    assert load_rows("pay_rates") == []


def test_outcome_and_column_mappings_create_and_delete(manager):
    mappings_url = SETTINGS_URL + "/mappings"
    manager.post(mappings_url + "/outcomes", data={"code": "1.1", "outcome": "interview"})
    response = manager.post(mappings_url + "/columns", data={"theirs": "<b>Line</b>", "ours": "calls.case_id"})
    assert load_survey_row().stored_settings == {
        "outcomes": {"1.1": "interview"},
        "columns": {"calls": {"case_id": "<b>Line</b>"}},
    }
    assert "&lt;b&gt;Line" in response.text
    error_response = manager.post(mappings_url + "/outcomes", data={"code": "77", "outcome": "maybe"})
    assert (error_response.status_code, 'value="77"' in error_response.text) == (422, True)
    manager.post(mappings_url + "/remove", data={"section": "outcomes", "name": "1.1"})
    manager.post(mappings_url + "/remove", data={"section": "columns", "table": "calls", "name": "case_id"})
    assert load_survey_row().stored_settings == {}


def post_settings_toml(manager, text, original_digest=None):
    original_digest = (
        original_digest or re.search(r'name="seen" value="(\w+)"', manager.get(SETTINGS_URL + "/file").text)[1]
    )
    return manager.post(SETTINGS_URL + "/file", data={"text": text, "seen": original_digest})


def test_downloaded_toml_reproduces_settings_in_another_survey(manager, tmp_path):
    example_toml = re.search(r"```toml\n(.*?)```", (DOCS_DIRECTORY / "settings.md").read_text(), re.S)[1]
    assert post_settings_toml(
        manager, example_toml + '\n[layouts."Café calls"]\ntable = "calls"\nheader = ["A", "B"]\n'
    ).is_success
    (tmp_path / "survey.toml").write_bytes(manager.get(SETTINGS_URL + "/survey.toml").content)
    with begin_transaction() as session:
        import_paths(session, get_or_create_survey(session, "copy"), [tmp_path / "survey.toml"], "tests")
    assert load_survey_row("copy").stored_settings == load_survey_row().stored_settings
    assert load_survey_row().stored_settings["prices"] == tomllib.loads(example_toml)["prices"]
    assert "Café calls" in manager.get(SETTINGS_URL + "/mappings").text


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("currency = EUR", "line 1"), ("curency = 'EUR'", "curency"), ("[outcomes]\n1 = 'done'", "Use one of")],
)
def test_invalid_toml_is_rejected_and_input_is_preserved(manager, text, expected_message):
    response = post_settings_toml(manager, text)
    assert (response.status_code, expected_message in response.text, text in unescape(response.text)) == (
        422,
        True,
        True,
    )


def test_toml_editor_rejects_concurrent_change(manager):
    original_digest = re.search(r'name="seen" value="(\w+)"', manager.get(SETTINGS_URL + "/file").text)[1]
    manager.post(SETTINGS_URL + "/prices", data={"prices.interview": "40"})
    assert get_error_reason(post_settings_toml(manager, "currency = 'EUR'", original_digest)) == "settings-changed"
    assert load_survey_row().stored_settings == {"prices": {"interview": 40}}


def test_settings_require_manager_role(sqlite, create_users):
    survey_users = create_users("pilot")
    for client in (survey_users.viewer, survey_users.supervisor):
        for tab in ("", "/prices", "/rows/pay_rates", "/rows/interviewers", "/file", "/survey.toml"):
            assert client.get(SETTINGS_URL + tab).status_code == 403
        assert client.post(SETTINGS_URL + "/prices", data={"prices.interview": "1"}).status_code == 403


def parse_form_values(response):
    """The values that a browser would submit from an unedited form of text inputs."""
    fields = (dict(re.findall(r'(\w+)="([^"]*)"', tag)) for tag in re.findall(r"<input\b[^>]*>", response.text))
    return {field["name"]: unescape(field.get("value", "")) for field in fields}


def test_stale_form_does_not_revert_later_changes(manager):
    prices_url, wave_url = SETTINGS_URL + "/prices", SETTINGS_URL + "/rows/waves?wave=Q1"
    manager.post(prices_url, data={"prices.interview": "10", "prices.phase2_mailing": "3"})
    manager.post(SETTINGS_URL + "/rows/waves", data=WAVE_FORM | {"budget": "900"})
    stale_prices_form = parse_form_values(manager.get(prices_url))
    stale_wave_form = parse_form_values(manager.get(wave_url))
    manager.post(prices_url, data=stale_prices_form | {"prices.interview": "25", "prices.overhead_rate": "0.3"})
    manager.post(wave_url, data=stale_wave_form | {"budget": "800"})

    manager.post(prices_url, data=stale_prices_form | {"prices.hourly_rate": "19", "prices.phase2_mailing": ""})
    manager.post(wave_url, data=stale_wave_form | {"weeks": "13"})
    assert load_survey_row().stored_settings == {"prices": {"interview": 25, "overhead_rate": 0.3, "hourly_rate": 19}}
    assert [(row["budget"], row["weeks"]) for row in load_rows("waves")] == [(800, 13)]


def test_holidays_are_parsed_one_per_line(manager):
    error_response = manager.post(SETTINGS_URL, data={"calendar.holidays": "2026-12-25\r\nBoxing Day"})
    assert (error_response.status_code, "Enter a date, such as" in error_response.text) == (422, True)
    manager.post(SETTINGS_URL, data={"calendar.holidays": "2026-12-25\r\n2026-12-26"})
    assert load_survey_row().settings.calendar.holidays == (date(2026, 12, 25), date(2026, 12, 26))
