"""A survey loaded from cached waves must equal the survey built from all of its rows."""

from dataclasses import fields
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import true

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.decisions.overrides import AdoptedSwitch, apply_switches
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.row_edits import delete_rows, push_rows
from fieldcast.app.imports.undo import undo_stored_import
from fieldcast.app.records.journal import load_single_statement_rows
from fieldcast.app.records.queries import load_table
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import Import
from fieldcast.app.runs import inputs, survey_loader
from fieldcast.app.surveys.service import get_or_create_survey, save_settings
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.simulation import Design, simulate
from fieldcast.models.survey.serialization import SUMMARY_PROPERTIES
from fieldcast.models.survey.survey import build_survey
from fieldcast.models.survey.wave import Wave


class LoaderHarness:
    """Imports a simulated four-wave survey and records which waves the loader rebuilds."""

    def __init__(self, directory, monkeypatch):
        simulation = simulate(Design(waves=4, interviewers=3, cases=60), seed=3)
        simulation.write(directory, 5)
        self.waves, self.switches, self.built_wave_names = simulation.survey.waves, [], []
        with begin_transaction() as session:
            import_paths(session, get_or_create_survey(session, "s"), [directory], "tests")
        build_waves = survey_loader._build_waves

        def record_built_waves(*arguments):
            waves = build_waves(*arguments)
            self.built_wave_names += [wave.name for wave in waves]
            return waves

        monkeypatch.setattr(survey_loader, "_build_waves", record_built_waves)
        monkeypatch.setattr(survey_loader, "WAVE_BATCH_SIZE", 3)
        monkeypatch.setattr(inputs, "load_adopted_switches", lambda *_: self.switches)

    def push_row(self, table, **row):
        with begin_transaction() as session:
            return push_rows(session, get_or_create_survey(session, "s"), table, [row], "tests", ImportOptions()).id

    def push_call(self, wave_index, day_offset, **extra_fields):
        called_at = self.waves[wave_index].start_date + timedelta(days=day_offset)
        return self.push_row("calls", case_id="new", called_at=called_at.isoformat(), outcome="contact", **extra_fields)

    def load_and_list_rebuilt_waves(self):
        """Assert that a cached load equals an uncached build, and return the earlier waves that were rebuilt."""
        self.built_wave_names.clear()
        with begin_transaction() as session:
            survey_row = get_or_create_survey(session, "s")
            stored_tables = {table: load_table(session, survey_row, table, true()) for table in TABLE_SCHEMAS}
        uncached_survey = build_survey(apply_switches(stored_tables, self.switches), survey_row.settings)
        with (loaded_inputs := inputs.load_inputs(survey_row.id)).open_cache():
            for wave, expected in zip(loaded_inputs.survey.waves, uncached_survey.waves, strict=True):
                assert_waves_equal(wave, expected)
        return sorted(set(self.built_wave_names) - {"Q4"})


def assert_waves_equal(wave, expected):
    for name in [field.name for field in fields(Wave)] + SUMMARY_PROPERTIES:
        actual_value, expected_value = getattr(wave, name), getattr(expected, name)
        if isinstance(expected_value, pd.DataFrame):
            pd.testing.assert_frame_equal(actual_value, expected_value, check_exact=True)
        elif isinstance(expected_value, np.ndarray):
            np.testing.assert_array_equal(actual_value, expected_value, strict=True)
        else:
            assert actual_value == expected_value and type(actual_value) is type(expected_value), name


@pytest.fixture
def harness(database, tmp_path, monkeypatch):
    harness = LoaderHarness(tmp_path / "files", monkeypatch)
    assert harness.load_and_list_rebuilt_waves() == ["Q1", "Q2", "Q3"]
    return harness


def test_loader_rebuilds_only_waves_with_changed_rows(harness):
    harness.push_call(3, 30)
    assert harness.load_and_list_rebuilt_waves() == []
    harness.push_call(1, 40)
    assert harness.load_and_list_rebuilt_waves() == ["Q2"]
    harness.push_call(2, 40, wave="Q2", call_id="7")
    assert harness.load_and_list_rebuilt_waves() == ["Q2"]
    import_id = harness.push_call(0, 40, wave="Q1", call_id="7")
    assert harness.load_and_list_rebuilt_waves() == ["Q1", "Q2"]
    with begin_transaction() as session:
        deleted_keys = [{"wave": "Q3", "case_id": harness.waves[2].cases["case_id"][0]}]
        delete_rows(session, get_or_create_survey(session, "s"), "cases", deleted_keys, "tests")
    assert harness.load_and_list_rebuilt_waves() == ["Q3"]
    with begin_transaction() as session:
        undo_stored_import(session, get_or_create_survey(session, "s"), session.get_one(Import, import_id), "tests")
    assert harness.load_and_list_rebuilt_waves() == ["Q1", "Q2", "Q3"]


def test_wave_switch_and_timezone_changes_invalidate_affected_waves(harness):
    harness.push_call(0, 86)
    harness.push_call(1, 40)
    harness.push_row(
        "calls", case_id="new", called_at=f"{harness.waves[1].start_date:%Y-%m-%d}T01:00Z", outcome="contact"
    )
    harness.load_and_list_rebuilt_waves()
    pool = pd.DataFrame({"selected": [1.0], "probability": [0.5]}, pd.Index(["new"], name="case_id"))
    harness.switches.append(AdoptedSwitch("Q1", 9, PlanDesign(11, 15, 0.5), pool))
    assert harness.load_and_list_rebuilt_waves() == ["Q1", "Q2"]
    harness.push_row("waves", wave="Extra", start_date=f"{harness.waves[1].get_week_start(5):%Y-%m-%d}", weeks=3)
    assert harness.load_and_list_rebuilt_waves() == ["Extra", "Q2"]
    harness.push_row("waves", wave="Q3", start_date=f"{harness.waves[2].start_date:%Y-%m-%d}", weeks=12, budget=5)
    assert harness.load_and_list_rebuilt_waves() == ["Q3"]
    with begin_transaction() as session:
        survey_row = get_or_create_survey(session, "s")
        save_settings(session, survey_row, survey_row.settings.model_copy(update={"timezone": "Asia/Tokyo"}))
    assert harness.load_and_list_rebuilt_waves() == ["Extra", "Q1", "Q2", "Q3"]


def test_first_import_loads_identically_from_journal_and_tables(database, tmp_path):
    csv_by_table = {
        "waves": "wave,start_date,weeks\nA,2024-01-01,4",
        "cases": 'wave,case_id,base_weight,do_not_contact,Size,note\nA,01,0.1,yes,3,\nA,02,,,,"a, b"',
        "calls": "call_id,case_id,called_at,outcome\n1,01,2024-01-02T03:00Z,contact\n2,02,2024-01-03,interview\n"
        "3,02,2001-01-01 10:00,contact\n4,02,2024-01-04 10:00,contact",
        "timesheets": "interviewer_id,date,hours,activity\n7,2024-01-02,1.5,\n7,2024-01-02,2,other\n7,2024-01-03,1,",
    }
    for table, text in csv_by_table.items():
        (tmp_path / f"{table}.csv").write_text(text)
    with begin_transaction() as session:
        survey_row = get_or_create_survey(session, "s")
        import_paths(session, survey_row, [tmp_path / f"{table}.csv" for table in csv_by_table], "tests")
        assert len(load_single_statement_rows(session, survey_row, "calls", ["called_at"])) == 3
        for table in csv_by_table:
            frames = load_table(session, survey_row, table), load_table(session, survey_row, table, true())
            pd.testing.assert_frame_equal(*(frame.sort_values(list(frame), ignore_index=True) for frame in frames))
