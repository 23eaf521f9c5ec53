"""Export, erasure, quality checks and row counts of stored rows."""

import json
import subprocess
import sys
from io import BytesIO
from zipfile import ZipFile

import pytest
from sqlalchemy import select

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.decisions.overrides import apply_switches, load_adopted_switches
from fieldcast.app.decisions.tables import Decision, PoolCase
from fieldcast.app.operations.export import export_survey
from fieldcast.app.records.arrays import deserialize_table
from fieldcast.app.records.erasure import erase_case_rows
from fieldcast.app.records.quality import get_quality_findings
from fieldcast.app.records.queries import load_tables
from fieldcast.app.records.tables import StatementRow
from fieldcast.models.survey.snapshot import take_snapshot
from fieldcast.models.survey.survey import build_survey
from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, FieldOffice

ALL_TABLE_FILES = {
    "toml": 'timezone = "Europe/Berlin"\n[prices.waves.Q1]\ninterview = 5\n'
    '[outcomes]\nrefusal = "concern"\nR = "refusal"\n',
    "waves": WAVES_CSV,
    "interviewers": "interviewer_id,name,hourly_rate\n007,=1+1,20.25\n7,-Ann,\n",
    "cases": "wave,case_id,base_weight,change,postcode\nQ1,x,1.5,-3.5,AB1\nQ1,y,,1e-7,AB2\n",
    "calls": f"call_id,{CALLS_HEADER}c1,x,007,2024-01-02T23:30:00Z,R\n,y,7,2024-01-03,interview\n"
    ",z,,2024-02-20 00:00,contact\n,x,7,2001-01-01,contact\n",
    "timesheets": "interviewer_id,date,hours,activity,expenses\n007,2024-01-02,7:20,,4.5\n007,2024-01-02,1,other,\n",
    "responses": "wave,case_id,married\nQ1,y,1\n",
    "availability": "interviewer_id,first_date,last_date\n7,2024-02-01,2024-02-07\n",
    "assignments": "wave,case_id,interviewer_id,from_date\nQ1,x,7,2024-01-10\n",
    "pay_rates": "interviewer_id,from_date,hourly_rate\n7,2024-01-01,19\n",
    "interviewer_weeks": "wave,week,interviewer_id,hours,trips\nQ1,2,7,12,3\n",
    "awaited_weeks": "wave,week,interviewer_id\nQ1,3,7\n",
}


def export_archive(field_office):
    with begin_transaction() as session:
        return export_survey(session, field_office.survey_row)


def compute_wave_fingerprints(field_office):
    with begin_transaction() as session:
        survey = field_office.survey_row
        model_survey = build_survey(
            apply_switches(load_tables(session, survey), load_adopted_switches(session, survey)), survey.settings
        )
    return [wave.fingerprint for wave in take_snapshot(model_survey).waves]


def test_export_round_trips_rows_and_settings(any_field_office):
    any_field_office.import_files(**ALL_TABLE_FILES, keep=["postcode"])
    copy_office = FieldOffice(any_field_office.directory)
    copy_office.import_files(copy_office.write_file("export.zip", archive := export_archive(any_field_office)))
    assert copy_office.dump_tables() == any_field_office.dump_tables()
    assert all(copy_office.dump_tables().values())
    assert (copy_office.survey_row.settings.timezone, copy_office.survey_row.settings.prices) == (
        "Europe/Berlin",
        any_field_office.survey_row.settings.prices,
    )
    assert export_archive(copy_office) == archive
    assert b'"\'=1+1"' in ZipFile(BytesIO(archive)).read("interviewers.csv")


def test_export_includes_adopted_switch(field_office):
    field_office.import_files(**ALL_TABLE_FILES)
    initial_fingerprints = compute_wave_fingerprints(field_office)
    with begin_transaction() as session:
        plan = {"wave": "Q1", "as_of_week": 4, "switch_week": 5, "end_week": 6, "fraction": 0.5, "commits": True}
        survey_key = {"survey_id": field_office.survey_row.id}
        decision = Decision(**plan, **survey_key, advice="switch", follows_advice=True, note="", decided_by="tester")
        session.add(decision)
        session.flush()
        session.add_all(
            PoolCase(
                decision_id=decision.id,
                case_id=case,
                selected=case == "x",
                probability=0.5,
                weight=2,
                screened=False,
                **survey_key,
            )
            for case in "xz"
        )
    copy_office = FieldOffice(field_office.directory)
    copy_office.import_files(copy_office.write_file("export.zip", export_archive(field_office)))
    assert compute_wave_fingerprints(copy_office) == compute_wave_fingerprints(field_office) != initial_fingerprints
    assert copy_office.list_rows("waves", "weeks", "phase2_week") == [(6, 5)]


@pytest.mark.long
def test_reimported_export_gives_same_forecast(field_office, shared_directory):
    from tests.support.web import run_cli

    field_office.import_files(shared_directory / "samples/survey")
    run_cli("export", field_office.name, field_office.directory / "all.zip")
    run_cli("import", "copy", field_office.directory / "all.zip")
    forecasts = [
        run_cli("forecast", name, "--model", "multilevel", "--seed", 1, "--json").stdout
        for name in (field_office.name, "copy")
    ]
    assert json.loads(forecasts[0])["total"] == json.loads(forecasts[1])["total"]


def test_erasure_removes_cases_from_tables_and_journal(any_field_office):
    any_field_office.import_files(
        waves=f"{WAVES_CSV}Q2,2024-04-01,12,,\n",
        cases="wave,case_id,note\nQ1,secret,private\nQ2,kept,public\n",
        calls=f"{CALLS_HEADER}secret,a,2024-01-02,contact\nkept,a,2024-04-02,contact\n",
        timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,5\n",
    )
    later_import = any_field_office.import_files(cases="wave,case_id,note\nQ1,secret,changed\nQ2,kept,changed\n")
    with begin_transaction() as session:
        assert erase_case_rows(session, any_field_office.survey_row, ["Q1"]) == {
            "cases": 1,
            "calls": 1,
            "responses": 0,
            "assignments": 0,
        }
        blobs = session.scalars(select(StatementRow.rows).filter_by(survey_id=any_field_office.survey_row.id)).all()
    assert "secret" not in "".join(str(column) for blob in blobs for column in deserialize_table(blob).columns)
    any_field_office.undo_import(later_import)
    assert any_field_office.list_rows("cases", "case_id", "note") == [("kept", "public")]
    assert (any_field_office.list_rows("calls", "case_id"), any_field_office.list_rows("timesheets", "hours")) == (
        ["kept"],
        [5],
    )


def test_quality_checks_find_exactly_the_injected_errors(field_office):
    assert get_quality_findings(field_office.survey_row) == []
    field_office.import_files(
        waves=WAVES_CSV,
        interviewers="interviewer_id,hourly_rate,end_date\na,20,2024-01-31\n",
        cases="wave,case_id\nQ1,x\n",
        calls=f"{CALLS_HEADER}x,a,2024-01-02 10:00,interview\n",
        responses="wave,case_id\nQ1,x\n",
        timesheets=f"{TIMESHEETS_HEADER}a,2024-01-02,5\n",
    )
    assert get_quality_findings(field_office.survey_row) == []
    field_office.import_files(
        cases="wave,case_id\nQ1,idle\nQ9,x\n",
        calls=f"{CALLS_HEADER}x,A,2024-01-09 10:00,interview\nstray,,2024-01-03,interview\n"
        "x,a,2023-12-30 10:00,contact\nx,a,2010-01-01 10:00,contact\n",
        responses="wave,case_id\nQ1,idle\nQ1,ghost\n",
        timesheets=f"{TIMESHEETS_HEADER}a,2024-02-02,20\na,2024-02-02,5\n",
    )
    findings_by_code = {finding.code: finding for finding in get_quality_findings(field_office.survey_row)}
    single_row_codes = "held-calls calls-in-no-wave unknown-waves unknown-cases responses-of-unknown-cases"
    single_row_codes += " never-called interviewed-twice"
    single_row_codes += (
        " interview-without-response calls-without-time calls-without-interviewer unknown-staff no-pay-rate"
    )
    single_row_codes += " over-24-hours hours-outside-employment calls-without-hours"
    expected = dict.fromkeys(single_row_codes.split(), 1) | {"response-without-interview": 2, "ids-alike": 2}
    assert {code: finding.count for code, finding in findings_by_code.items()} == expected
    assert findings_by_code["over-24-hours"].rows == [{"interviewer_id": "a", "date": "2024-02-02", "hours": 25}]


def test_quality_checks_flag_stray_words_and_label_variants(field_office):
    rows = [f"Q1,{n},{20 + n},North\n" for n in range(12)]
    field_office.import_files(
        waves=WAVES_CSV, cases="wave,case_id,age,region\n" + "".join(rows) + "Q1,x,about 40,north\n"
    )
    values_by_code = {
        finding.code: [row["value"] for row in finding.rows]
        for finding in get_quality_findings(field_office.survey_row)
    }
    assert values_by_code == {"words-among-numbers": ["about 40"], "labels-alike": ["North", "north"]}


def test_blank_base_weight_defaults_to_wave_mean_and_is_flagged(field_office):
    cases = "wave,case_id,base_weight\nQ1,a,1000\nQ1,b,\nQ1,c,3000\nQ2,a,\n"
    field_office.import_files(waves=WAVES_CSV + "Q2,2024-04-01,12,,\n", cases=cases)
    assert [wave.cases["base_weight"].tolist() for wave in field_office.load_survey().waves] == [
        [1000, 2000, 3000],
        [1],
    ]
    assert [(finding.code, finding.rows) for finding in get_quality_findings(field_office.survey_row)] == [
        ("no-base-weight", [{"wave": "Q1", "case_id": "b"}])
    ]


def test_status_command_does_not_import_pandas(field_office):
    field_office.import_files(waves=WAVES_CSV)
    script = (
        "import sys; from fieldcast.app.cli import cli; cli(standalone_mode=False); assert 'pandas' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", script, "status", field_office.name, "--json"])
    assert json.loads(output)["rows"]["waves"] == 1
