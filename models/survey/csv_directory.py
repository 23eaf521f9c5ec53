"""Reads a survey from a directory of valid CSV files in Fieldcast's standard layout, without a database.

For simulations, benchmarks and tests. User files go through the importer, which validates them.
"""

import tomllib
from pathlib import Path

import pandas as pd

from fieldcast.models.survey.columns import TABLE_DTYPES, TIME_DTYPE
from fieldcast.models.survey.settings import SurveySettings
from fieldcast.models.survey.survey import Survey, build_survey


def read_tables(directory: Path) -> dict[str, pd.DataFrame]:
    tables = {}
    for table, dtypes in TABLE_DTYPES.items():
        for path in [*directory.glob(f"{table}.csv"), *directory.glob(f"{table}.csv.gz")]:
            frame = pd.read_csv(path, dtype="str", keep_default_na=False, na_values=[""])
            date_columns = [name for name in frame.columns if dtypes.get(name) == TIME_DTYPE]
            tables[table] = frame.assign(
                **{name: pd.to_datetime(frame[name], format="ISO8601") for name in date_columns}
            )
    return tables


def read_survey(directory: Path) -> Survey:
    path = directory / "survey.toml"
    settings = SurveySettings(**tomllib.loads(path.read_text("utf-8")) if path.exists() else {})
    return build_survey(read_tables(directory), settings)
