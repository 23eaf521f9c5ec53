"""Serialises a wave to bytes, from which each table is loaded lazily."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import from_json, to_json

from fieldcast.models.survey.wave import WAVE_TABLES, Wave

SCALAR_FIELDS = [field.name for field in fields(Wave) if field.name not in WAVE_TABLES]
# Snapshots and models read these for every wave, so they are stored precomputed.
SUMMARY_PROPERTIES = [
    "row_counts",
    "has_screening",
    "last_event_at",
    "daily_record_counts",
    "interviewer_ids",
    "fingerprint",
]
MAX_CACHED_WAVES = 12
type TableLoader = Callable[[ZipFile, str], pd.DataFrame]


def serialize_wave(wave: Wave) -> bytes:
    """Return a ZIP archive of JSON metadata and one Arrow stream per table."""
    metadata = {name: getattr(wave, name) for name in (*SCALAR_FIELDS, *SUMMARY_PROPERTIES)}
    metadata |= {"is_unlisted": int(wave.is_unlisted.sum()), "daily_record_counts": wave.daily_record_counts.tolist()}
    buffer = BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr("metadata", to_json(metadata))
        for name in WAVE_TABLES:
            arrow_table = pa.Table.from_pandas(getattr(wave, name), nthreads=1)
            options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
            with (
                archive.open(name, "w") as file,
                pa.ipc.new_stream(file, arrow_table.schema, options=options) as writer,
            ):
                writer.write_table(arrow_table)
    return buffer.getvalue()


def create_table_loader() -> TableLoader:
    """Return an LRU-cached table loader. Share it among a survey's waves to bound memory on a long history."""

    @lru_cache(maxsize=MAX_CACHED_WAVES * len(WAVE_TABLES))
    def load_table(archive: ZipFile, name: str) -> pd.DataFrame:
        return pa.ipc.open_stream(archive.read(name)).read_pandas(use_threads=False)

    return load_table


def deserialize_wave(body: bytes, load_table: TableLoader) -> Wave:
    """Return the wave serialised in `body`. Its tables are read through `load_table` on access."""
    archive = ZipFile(BytesIO(body))
    metadata = from_json(archive.read("metadata"))
    case_count = metadata["row_counts"]["cases"]
    metadata |= {name: pd.Timestamp(metadata[name]).as_unit("s") for name in ("start_date", "last_event_at")}
    metadata |= {
        "is_unlisted": np.arange(case_count) >= case_count - metadata["is_unlisted"],
        "daily_record_counts": np.array(metadata["daily_record_counts"], np.int64),
        "interviewer_ids": frozenset(metadata["interviewer_ids"]),
    }
    wave = object.__new__(_LazyWave)
    vars(wave).update(metadata, archive=archive, load_table=load_table)
    return wave


class _LazyTable:
    """Non-data descriptor: without `__set__`, a copy made by `dataclasses.replace` stores its own frames."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, wave: _LazyWave, _: type) -> pd.DataFrame:
        return wave.load_table(wave.archive, self.name)


class _LazyWave(Wave):
    archive: ZipFile
    load_table: TableLoader
    cases, calls, timesheets, responses, assignments, interviewer_weeks, awaited_weeks = map(_LazyTable, WAVE_TABLES)
