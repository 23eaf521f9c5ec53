"""Builds a `Survey` from stored rows. Earlier waves are cached, and rebuilt only when their inputs change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import pandas as pd
from sqlalchemy import ColumnElement
from sqlalchemy.orm import Session

from fieldcast.app.core.code_version import compute_code_version
from fieldcast.app.decisions.overrides import AdoptedSwitch, apply_switches
from fieldcast.app.records.bulk import build_in_condition
from fieldcast.app.records.change_tracking import ChangeTracker
from fieldcast.app.records.journal import TIMEZONE_MARGIN
from fieldcast.app.records.quarantine import MAX_GAP_TO_NAMED_WAVE
from fieldcast.app.records.queries import load_table
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.runs.result_cache import load_cache_entry
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.cache import compute_digest
from fieldcast.models.parallel import map_in_threads
from fieldcast.models.survey.serialization import create_table_loader, deserialize_wave, serialize_wave
from fieldcast.models.survey.survey import Survey, build_survey
from fieldcast.models.survey.wave import WAVE_TABLES, Wave, hash_frame

# Bounds memory use when a long history is loaded with an empty cache.
WAVE_BATCH_SIZE = 30


@dataclass(frozen=True)
class WaveDateRange:
    """The dates on which a row without a wave name may belong to `wave`, under its planned or adopted design."""

    wave: str
    first_date: date
    last_date: date
    design: object

    def overlaps(self, other: WaveDateRange) -> bool:
        return self.first_date <= other.last_date and other.first_date <= self.last_date

    def get_padded_bounds(self, padding: timedelta) -> tuple[date, date]:
        return self.first_date - padding, self.last_date + padding


def load_survey(
    session: Session, survey_row: SurveyRow, switches: list[AdoptedSwitch]
) -> tuple[Survey, dict[str, bytes]]:
    """Return the survey and its waves' cache entries by key; an entry is empty if it is already cached."""
    wave_table = load_table(session, survey_row, "waves").sort_values(["start_date", "wave"], ignore_index=True)
    date_ranges = _compute_date_ranges(wave_table, switches)
    input_digests = _compute_input_digests(session, survey_row, wave_table, date_ranges, switches)
    waves_by_name: dict[str, Wave] = {}
    table_cache = create_table_loader()
    for wave_name, input_digest in input_digests.items():
        body = load_cache_entry(session, survey_row.id, _build_cache_key(wave_name))
        if body and body.startswith(input_digest):
            waves_by_name[wave_name] = deserialize_wave(body.removeprefix(input_digest), table_cache)

    stale_ranges = [date_range for date_range in date_ranges if date_range.wave not in waves_by_name]
    cache_entries = {_build_cache_key(wave_name): b"" for wave_name in waves_by_name}
    for batch_end in range(len(stale_ranges), 0, -WAVE_BATCH_SIZE):
        batch = stale_ranges[max(batch_end - WAVE_BATCH_SIZE, 0) : batch_end]
        built_waves = _build_waves(session, survey_row, wave_table, date_ranges, batch, switches)
        waves_by_name |= {wave.name: wave for wave in built_waves}
        # The latest active wave changes every week, so it is not cached.
        latest_start = max(
            (wave.start_date for wave in waves_by_name.values() if wave.has_activity), default=pd.Timestamp.min
        )
        earlier_waves = [wave for wave in built_waves if wave.start_date < latest_start]
        for wave, body in zip(earlier_waves, map_in_threads(serialize_wave, earlier_waves), strict=True):
            cache_entries[_build_cache_key(wave.name)] = input_digests[wave.name] + body
            if batch_end < len(stale_ranges):
                waves_by_name[wave.name] = deserialize_wave(body, table_cache)
    staff_tables = {
        table: load_table(session, survey_row, table) for table in TABLE_SCHEMAS if table not in ("waves", *WAVE_TABLES)
    }
    waves = tuple(waves_by_name[date_range.wave] for date_range in date_ranges)
    return replace(build_survey(staff_tables, survey_row.settings), waves=waves), cache_entries


def _build_cache_key(wave_name: str) -> str:
    return compute_digest("wave", wave_name)


def _compute_date_ranges(wave_table: pd.DataFrame, switches: list[AdoptedSwitch]) -> list[WaveDateRange]:
    adopted_designs, date_ranges = {switch.wave: switch.design for switch in switches}, []
    for wave_name, start_date, week_count in zip(
        wave_table["wave"], wave_table["start_date"].dt.date, wave_table["weeks"], strict=True
    ):
        max_week_count = (
            max(week_count, adopted_designs[wave_name].end_week) if wave_name in adopted_designs else week_count
        )
        date_ranges.append(
            WaveDateRange(
                wave_name,
                start_date,
                start_date + timedelta(days=7 * max_week_count - 1),
                (week_count, adopted_designs.get(wave_name)),
            )
        )
    return date_ranges


def _compute_input_digests(
    session: Session,
    survey_row: SurveyRow,
    wave_table: pd.DataFrame,
    date_ranges: list[WaveDateRange],
    switches: list[AdoptedSwitch],
) -> dict[str, bytes]:
    """Digest, by wave name, of everything a wave is built from: code version, settings, design and rows."""
    settings, changes = survey_row.settings, ChangeTracker(session, survey_row)
    pool_digests = {switch.wave: hash_frame(switch.pool.sort_index().reset_index()) for switch in switches}
    return {
        date_range.wave: compute_digest(
            (compute_code_version(), settings.timezone, settings.covariates.observed),
            (
                wave_row,
                pool_digests.get(date_range.wave),
                [other for other in date_ranges if other.overlaps(date_range)],
            ),
            changes.get_wave_version(date_range.wave, *date_range.get_padded_bounds(TIMEZONE_MARGIN.item())),
        ).encode()
        for wave_row, date_range in zip(wave_table.to_dict("records"), date_ranges, strict=True)
    }


def _build_waves(
    session: Session,
    survey_row: SurveyRow,
    wave_table: pd.DataFrame,
    date_ranges: list[WaveDateRange],
    target_ranges: list[WaveDateRange],
    switches: list[AdoptedSwitch],
) -> list[Wave]:
    """Build the waves of `target_ranges`. Overlapping waves are included, as they can claim rows with no wave name."""
    wave_names = [date_range.wave for date_range in target_ranges]
    overlapping_waves = [
        date_range.wave for date_range in date_ranges if any(date_range.overlaps(target) for target in target_ranges)
    ]
    filters_by_table = {
        table: [] if target_ranges == date_ranges else _build_row_filters(session, table, target_ranges)
        for table in WAVE_TABLES
    }
    tables = {table: load_table(session, survey_row, table, *filters_by_table[table]) for table in WAVE_TABLES}
    tables["waves"] = wave_table[wave_table["wave"].isin(overlapping_waves)]
    survey = build_survey(
        apply_switches(tables, [switch for switch in switches if switch.wave in overlapping_waves]), survey_row.settings
    )
    return [survey.get_wave(name) for name in wave_names]


def _build_row_filters(session: Session, table: str, date_ranges: Sequence[WaveDateRange]) -> list[ColumnElement[bool]]:
    """SQL conditions that select the rows of `table` which may belong to the waves of `date_ranges`."""
    columns, date_column = RECORD_TABLES[table].c, TABLE_SCHEMAS[table].date_column
    has_wave_name = build_in_condition(session, columns.wave, [date_range.wave for date_range in date_ranges])
    if not date_column:
        return [has_wave_name]
    combined_range = replace(date_ranges[0], last_date=max(date_range.last_date for date_range in date_ranges))
    matches_by_date = columns.wave.is_(None) & columns[date_column].between(
        *combined_range.get_padded_bounds(TIMEZONE_MARGIN.item())
    )
    # The date bound lets the query use the index; rows outside it are quarantined on import.
    return [
        columns[date_column].between(
            *combined_range.get_padded_bounds((MAX_GAP_TO_NAMED_WAVE + TIMEZONE_MARGIN).item())
        ),
        has_wave_name | matches_by_date,
    ]
