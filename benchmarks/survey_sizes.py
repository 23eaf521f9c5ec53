"""The simulated surveys for end-to-end timing. `python -m benchmarks.survey_sizes SIZE DIRECTORY` writes one."""

import sys
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.csv import write_csv

from fieldcast.models.simulation import NSFG, Design, simulate

DESIGN_BY_SIZE = {
    "small": Design(waves=3, interviewers=8, cases=1100),
    "NSFG": NSFG,
    "ten-times": replace(NSFG, waves=270),
}
SURVEY_NAME, SEED, WEEK, LAST_WAVE_START = "study", 41, 8, date(2026, 1, 5)


def write_files(size: str, directory: Path) -> None:
    """Write `history` (all rows to `WEEK`), `week` (the next week's rows) and `tables` (the last closed wave)."""
    design = replace(
        DESIGN_BY_SIZE[size], first_day=LAST_WAVE_START - timedelta(weeks=13 * (DESIGN_BY_SIZE[size].waves - 1))
    )
    simulation = simulate(design, seed=SEED)
    last_wave = replace(simulation, waves=simulation.waves[-1:])
    # `write` gives survey.toml; Arrow then writes the long tables many times faster.
    last_wave.write(directory / "history", WEEK)
    tables = simulation.tables(WEEK)
    for table, rows in tables.items():
        _write_csv(table, rows, directory / "history")
    previous_tables, next_tables = last_wave.tables(WEEK), last_wave.tables(WEEK + 1)
    for table in ("calls", "timesheets", "responses"):
        merged = next_tables[table].merge(previous_tables[table].drop_duplicates(), how="left", indicator=True)
        _write_csv(table, merged[merged.pop("_merge") == "left_only"], directory / "week")

    cases = tables["cases"][tables["cases"]["wave"] == f"Q{design.waves - 1}"]
    sample = cases.merge(tables["responses"].assign(responded=1), how="left").fillna({"responded": 0})
    _write_csv("sample", sample, directory / "tables")
    _write_csv("respondents", sample[sample["responded"] == 1], directory / "tables")
    population = cases.groupby(["psu", "region", "domain"], observed=True, as_index=False)["base_weight"].sum()
    _write_csv("population", population.rename(columns={"base_weight": "people"}), directory / "tables")


def _write_csv(table: str, rows: pd.DataFrame, directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    date_columns = {column: rows[column].dt.date for column in rows.select_dtypes("datetime") if table != "calls"}
    write_csv(pa.Table.from_pandas(rows.assign(**date_columns), preserve_index=False), directory / f"{table}.csv")


if __name__ == "__main__":
    write_files(sys.argv[1], Path(sys.argv[2]))
