"""Import time and memory on both databases, compared with a raw bulk load of simulated calls. Linux only.

Run `python -m benchmarks.imports`, and add `--sizes 1000000 10000000` for the full comparison.
Each measurement uses a new process and a new database, and excludes the time to import libraries.
"""

import argparse
import csv
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from sqlalchemy import text
from sqlalchemy.orm import Session

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.imports.execution import import_paths
from fieldcast.app.records.bulk import is_sqlite
from fieldcast.app.records.queries import load_tables
from fieldcast.app.records.row_counts import count_rows
from fieldcast.app.surveys.service import get_or_create_survey
from fieldcast.models.survey.columns import OUTCOMES
from tests.support.databases import run_postgres, use_installation

START_TIME, SECONDS_PER_WEEK, WAVE_WEEKS = np.datetime64("2015-01-05", "s"), 7 * 86_400, 12
WAVE_COUNT, CALLS_PER_WAVE, CALLS_PER_CASE, COVARIATE_COUNT = 27, 34_500, 6.9, 12
CALL_COLUMNS = "wave, case_id, interviewer_id, called_at, mode, outcome"


@dataclass(frozen=True)
class Measurement:
    """The resources that one benchmark step used."""

    wall_seconds: float
    cpu_seconds: float
    """CPU time of this process plus, on Postgres, of its backend process."""
    peak_megabytes: float


def format_ids(numbers: np.ndarray, width: int) -> pa.Array:
    return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def simulate_wave_tables(wave_index: int, call_count: int) -> dict[str, pa.Table]:
    """Simulate one wave. Calls are sorted by time, to the second, which is the best case for the raw load."""
    rng, case_count, name = np.random.default_rng(wave_index), int(call_count / CALLS_PER_CASE), f"Q{wave_index + 1}"
    start = START_TIME + np.timedelta64(wave_index * (WAVE_WEEKS + 1), "W")
    interviewer_count = max(case_count // 125, 1)
    case_indices, day_offsets = (
        rng.integers(0, case_count, call_count),
        np.repeat(np.arange(WAVE_WEEKS * 7), interviewer_count),
    )
    cases = {
        "wave": pa.repeat(name, case_count),
        "case_id": format_ids(wave_index * case_count + np.arange(case_count), 8),
    }
    cases |= {
        "interviewer_id": format_ids(np.arange(case_count) % interviewer_count, 4),
        "base_weight": rng.integers(10, 99, case_count) * 10.5,
    }
    cases |= {
        f"x{index}": rng.integers(0, 1000 if index % 3 else 4, case_count) / 8 for index in range(COVARIATE_COUNT)
    }
    calls = {"wave": pa.repeat(name, call_count), "case_id": format_ids(wave_index * case_count + case_indices, 8)}
    calls |= {
        "interviewer_id": format_ids(case_indices % interviewer_count, 4),
        "called_at": start
        + np.sort(rng.integers(0, WAVE_WEEKS * SECONDS_PER_WEEK, call_count)).astype("timedelta64[s]"),
    }
    calls |= {
        "mode": pa.repeat("face", call_count),
        "outcome": pa.array(OUTCOMES).take(rng.integers(0, 13, call_count)),
    }
    timesheets = {
        "interviewer_id": format_ids(np.arange(len(day_offsets)) % interviewer_count, 4),
        "date": start.astype("datetime64[D]") + day_offsets.astype("timedelta64[D]"),
    }
    waves = {"wave": [name], "start_date": [str(start)[:10]], "weeks": [WAVE_WEEKS]}
    tables = {
        "waves": waves,
        "cases": cases,
        "calls": calls,
        "timesheets": timesheets | {"hours": rng.integers(0, 32, len(day_offsets)) / 4},
    }
    return {table: pa.table(columns) for table, columns in tables.items()}


def append_csv_files(directory: Path, tables: dict[str, pa.Table]) -> None:
    """Append each table's rows to its CSV file in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for table, rows in tables.items():
        with (directory / f"{table}.csv").open("ab") as file:
            arrow_csv.write_csv(
                rows, file, arrow_csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
            )


def write_history(directory: Path, wave_count: int) -> None:
    """Write `wave_count` waves, with each of the last wave's final five weeks in its own subdirectory."""
    for wave_index in range(wave_count):
        tables = simulate_wave_tables(wave_index, CALLS_PER_WAVE)
        for table, column in (("calls", "called_at"), ("timesheets", "date")) if wave_index == wave_count - 1 else ():
            week = (
                (tables[table][column].to_numpy() - START_TIME).astype("timedelta64[s]").astype(int)
                // SECONDS_PER_WEEK
                % (WAVE_WEEKS + 1)
            )
            for late_week in range(7, WAVE_WEEKS):
                append_csv_files(directory / f"week-{late_week:02}", {table: tables[table].filter(week == late_week)})
            tables[table] = tables[table].filter(week < 7)
        append_csv_files(directory, tables)


def run_import(session: Session, path: Path) -> None:
    import_paths(session, get_or_create_survey(session, "s"), [path], "benchmark")


def run_raw_load(session: Session, path: Path) -> None:
    """Load the file into the same indexed table unvalidated: COPY on Postgres, `executemany` on SQLite."""
    connection: Any = session.connection().connection.driver_connection
    constants = {"survey_id": "1", "import_id": "1", "clock": "'local'", "held": "false"}
    if is_sqlite(session):
        names, values = ", ".join(constants), ", ".join(constants.values())
        insert = f"INSERT INTO calls ({CALL_COLUMNS}, {names}) VALUES (?, ?, ?, ?, ?, ?, {values})"
        with path.open(newline="") as file:
            next(rows := csv.reader(file))
            connection.executemany(insert, rows)
        return
    connection.execute(
        "ALTER TABLE calls " + ", ".join(f"ALTER {name} SET DEFAULT {value}" for name, value in constants.items())
    )
    with (
        path.open("rb") as file,
        connection.cursor().copy(f"COPY calls ({CALL_COLUMNS}) FROM STDIN CSV HEADER") as copy,
    ):
        while chunk := file.read(1 << 20):
            copy.write(chunk)


def run_model_load(session: Session, _: Path) -> None:
    load_tables(session, get_or_create_survey(session, "s"))


def read_cpu_seconds(backend_pid: int | None) -> float:
    ticks = Path(f"/proc/{backend_pid}/stat").read_text().rpartition(")")[2].split()[11:13] if backend_pid else []
    return time.process_time() + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def run_steps(
    data_directory: Path, url: str | None, steps: list[tuple[Callable, Path]], call_count: int
) -> list[Measurement]:
    measurements = []
    with use_installation(data_directory, url):
        for function, path in steps:
            with begin_transaction() as session:
                backend_pid = None if is_sqlite(session) else session.scalar(text("SELECT pg_backend_pid()"))
                wall_start, cpu_start = time.perf_counter(), read_cpu_seconds(backend_pid)
                function(session, path)
            peak_megabytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
            measurements.append(
                Measurement(time.perf_counter() - wall_start, read_cpu_seconds(backend_pid) - cpu_start, peak_megabytes)
            )
        with begin_transaction() as session:
            stored_count = count_rows(session, get_or_create_survey(session, "s"))["calls"]
    # The simulation can, very rarely, generate a duplicate call.
    assert call_count * 0.9999 <= stored_count <= call_count, f"{stored_count} of {call_count} calls were stored"
    return measurements


@contextmanager
def create_temp_database(database: str, directory: Path) -> Iterator[str | None]:
    try:
        if database == "SQLite":
            yield None
        else:
            with run_postgres(options="") as server:
                yield server.create_database()
    finally:
        shutil.rmtree(directory / "home", ignore_errors=True)


def measure_steps(
    database: str, directory: Path, steps: list[tuple[Callable, Path]], call_count: int
) -> list[Measurement]:
    with create_temp_database(database, directory) as url, multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(run_steps, (directory / "home", url, steps, call_count))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_seconds(measurement: Measurement) -> str:
    return f"{measurement.wall_seconds:.2f} ({measurement.cpu_seconds:.2f})"


def format_ratio(measurement: Measurement, baseline: Measurement) -> str:
    return (
        f"{measurement.wall_seconds / baseline.wall_seconds:.2f} ({measurement.cpu_seconds / baseline.cpu_seconds:.2f})"
    )


def compute_median(measurements: list[Measurement]) -> Measurement:
    return Measurement(
        *(
            statistics.median(values)
            for values in zip(*(vars(measurement).values() for measurement in measurements), strict=True)
        )
    )


def compare_sizes(directory: Path, databases: list[str], sizes: list[int]) -> None:
    print("\nSeconds by the clock (and of CPU). The bare load is run at the first size only.\n")
    print_row("Database", "Calls", "Bare load", "Import", "Import ÷ bare load", "÷ first size", "Peak MB")
    print_row(*["---"] * 7)
    for size in sizes:
        for wave_index in range(WAVE_COUNT):
            tables = simulate_wave_tables(wave_index, size // WAVE_COUNT + (wave_index < size % WAVE_COUNT))
            append_csv_files(directory / str(size), {table: tables[table] for table in ("waves", "calls")})
    for database in databases:
        for size in sizes:
            setup, calls_path = (run_import, directory / str(size) / "waves.csv"), directory / str(size) / "calls.csv"
            measurement = measure_steps(database, directory, [setup, (run_import, calls_path)], size)[1]
            if size == sizes[0]:
                baseline, raw_load = (
                    measurement,
                    measure_steps(database, directory, [setup, (run_raw_load, calls_path)], size)[1],
                )
                print_row(
                    database,
                    f"{size:,}",
                    format_seconds(raw_load),
                    format_seconds(measurement),
                    format_ratio(measurement, raw_load),
                    "",
                    f"{measurement.peak_megabytes:,.0f}",
                )
            else:
                print_row(
                    database,
                    f"{size:,}",
                    "",
                    format_seconds(measurement),
                    "",
                    format_ratio(measurement, baseline),
                    f"{measurement.peak_megabytes:,.0f}",
                )


def compare_histories(directory: Path, databases: list[str]) -> None:
    print(f"\nEach wave has {CALLS_PER_WAVE:,} calls, 5,000 cases with {COVARIATE_COUNT} covariates, and timesheets.\n")
    print_row(
        "Database", "Waves", "First import", "One more week, median of 5", "The history again", "Load for the models"
    )
    print_row(*["---"] * 6)
    for wave_count in (3, WAVE_COUNT):
        write_history(directory / f"history-{wave_count}", wave_count)
    for database in databases:
        for wave_count in (3, WAVE_COUNT):
            history_directory = directory / f"history-{wave_count}"
            steps = [
                (run_import, path)
                for path in (history_directory, *sorted(history_directory.glob("week-*")), history_directory)
            ]
            measurements = measure_steps(
                database, directory, [*steps, *[(run_model_load, history_directory)] * 3], wave_count * CALLS_PER_WAVE
            )
            print_row(
                database,
                wave_count,
                *map(
                    format_seconds,
                    (
                        measurements[0],
                        compute_median(measurements[1:6]),
                        measurements[6],
                        compute_median(measurements[7:]),
                    ),
                ),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1_000_000])
    parser.add_argument("--databases", nargs="+", choices=["SQLite", "Postgres"], default=["SQLite", "Postgres"])
    parser.add_argument("--no-histories", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        if options.sizes:
            compare_sizes(Path(directory), options.databases, options.sizes)
        if not options.no_histories:
            compare_histories(Path(directory), options.databases)


if __name__ == "__main__":
    main()
