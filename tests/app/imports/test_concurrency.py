"""Killed and concurrent imports, in real subprocesses."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.field_office import CALLS_HEADER, TIMESHEETS_HEADER, WAVES_CSV, FieldOffice
from tests.support.web import FIELDCAST_EXECUTABLE, run_cli

# Prints a line after the first batch of calls is written, then sleeps until it is killed.
STALLING_IMPORT_SCRIPT = """
import sys, time
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.surveys.service import get_or_create_survey

batches = []
def report_progress(fraction, step):
    batches.extend([step] * (step == "Storing calls"))
    if len(batches) == 2:
        print("writing", flush=True)
        time.sleep(600)

with begin_transaction() as session:
    import_paths(session, get_or_create_survey(session, "s"), sys.argv[1:], "tester", progress=report_progress)
"""


def build_calls_csv(numbers):
    return CALLS_HEADER + "".join(f"c{n},a,2024-01-{n % 28 + 1:02} 10:00,contact\n" for n in numbers)


def load_row_counts():
    return json.loads(run_cli("status", "s", "--json").stdout)["rows"]


@pytest.mark.long
def test_killed_import_stores_nothing_and_can_be_retried(database, tmp_path):
    field_office = FieldOffice(tmp_path, "s")
    field_office.import_files(waves=WAVES_CSV, calls=build_calls_csv(range(10)))
    initial_state = field_office.dump_tables(), field_office.survey_row.data_version
    paths = [
        field_office.write_file("calls.csv", build_calls_csv(range(5, 150_000))),
        field_office.write_file("staff.csv", "interviewer_id\na\n"),
    ]
    with subprocess.Popen(
        [sys.executable, "-c", STALLING_IMPORT_SCRIPT, *paths], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "writing\n"
            assert load_row_counts()["calls"] == 10
        finally:
            process.send_signal(signal.SIGKILL)
    assert (field_office.dump_tables(), field_office.survey_row.data_version) == initial_state
    field_office.import_files(*paths)
    assert (load_row_counts()["calls"], load_row_counts()["interviewers"]) == (150_000, 1)


@pytest.mark.long
def test_concurrent_imports_into_new_survey_are_serialized(database, tmp_path):
    field_office = FieldOffice(tmp_path, "s")
    run_cli("import", "warm", field_office.write_file("waves.csv", WAVES_CSV))
    files = [
        [
            field_office.write_file("calls.csv", build_calls_csv(range(start, start + 40_000))),
            field_office.write_file(
                "timesheets.csv", TIMESHEETS_HEADER + "".join(f"p{n},2024-01-02,{hours}\n" for n in range(50))
            ),
        ]
        for start, hours in ((0, 1), (20_000, 2), (20_000, 3))
    ]
    processes = [
        subprocess.Popen([FIELDCAST_EXECUTABLE, "import", "s", *paths, "--json"], stdout=subprocess.PIPE)
        for paths in files
    ]
    reports = [json.loads(process.communicate()[0]) for process in processes]
    assert load_row_counts()["calls"] == sum(report["files"][0]["added"] for report in reports) == 60_000
    last_index = max(range(3), key=lambda index: reports[index]["import_id"])
    assert field_office.list_rows("timesheets", "hours") == [last_index + 1] * 50
