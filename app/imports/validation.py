"""Validation of mapped rows. Produces a statement of the valid rows and accounts for every other row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.imports.column_mapping import MappedRows
from fieldcast.app.imports.leading_zeros import restore_leading_zeros
from fieldcast.app.imports.reports import FileReport
from fieldcast.app.imports.row_errors import RowErrorCollector, RowErrorGroup
from fieldcast.app.imports.timesheets import aggregate_daily_rows, derive_timesheet_columns
from fieldcast.app.imports.type_conversion import apply_value_maps, coalesce_text, convert_columns
from fieldcast.app.imports.validation_context import ValidationContext
from fieldcast.app.records import arrays, quarantine
from fieldcast.app.records.arrays import (
    factorize_rows,
    filter_rows,
    is_duplicate,
    is_in,
    is_not_null,
    list_distinct_values,
    to_mask,
    with_column,
)
from fieldcast.app.records.merge import RowStatus, Statement
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS, TableSchema

# Per table, a pair of columns in which the first must not exceed the second.
ORDERED_COLUMN_PAIRS = {
    "waves": ("phase2_week", "weeks"),
    "interviewers": ("start_date", "end_date"),
    "availability": ("first_date", "last_date"),
    "timesheets": ("travel_hours", "hours"),
}
# Id columns that can lose leading zeros, each with the table that defines its values.
DEFINING_TABLE_BY_ID_COLUMN = {"wave": "waves", "interviewer_id": "interviewers"} | dict.fromkeys(
    ("case_id", "person_id", "psu", "segment_id", "stratum"), "cases"
)


@dataclass(frozen=True)
class ValidationResult:
    """The valid rows of one source table, with its errors, duplicates and notes."""

    statement: Statement
    errors: RowErrorCollector
    """Errors of the invalid rows, which are not stored."""
    quarantine_error: RowErrorGroup | None
    """The rows dated far from the waves, which are stored but quarantined."""
    statement_indices: np.ndarray
    """Per valid row, its statement rows: shape (rows, 1), or (rows, 7) for weekly timesheets."""
    is_in_range: np.ndarray
    """Per valid row, whether it is not quarantined."""
    duplicate_count: int
    notes: list[str]

    @property
    def statements(self) -> list[Statement]:
        """`statement`, followed by a deletion of any withdrawn calls."""
        withdrawn_call_ids = self.errors.mapped_rows.withdrawn_call_ids
        if withdrawn_call_ids is None:
            return [self.statement]
        return [self.statement, Statement("calls", pa.table({"call_id": withdrawn_call_ids}), "delete")]

    @property
    def invalid_row_count(self) -> int:
        return int(self.errors.is_invalid.sum()) + len(self.errors.mapped_rows.grid.malformed_rows)

    def build_report(self, statuses: np.ndarray) -> FileReport:
        """Build the file's report from the `RowStatus` of each statement row."""
        mapped_rows = self.errors.mapped_rows
        added, changed, unchanged = np.bincount(
            statuses[self.statement_indices].min(axis=1)[self.is_in_range], minlength=len(RowStatus)
        )
        return FileReport(
            mapped_rows.grid.name,
            self.statement.table,
            read=len(mapped_rows) + mapped_rows.skipped_count + len(mapped_rows.grid.malformed_rows),
            added=int(added),
            changed=int(changed),
            unchanged=int(unchanged),
            duplicate=self.duplicate_count,
            held_back=self.invalid_row_count + int((~self.is_in_range).sum()),
            skipped=mapped_rows.skipped_count,
            notes=list(self.notes),
            faults=self.errors.list_errors()
            + ([self.errors.to_row_error(self.quarantine_error)] if self.quarantine_error else []),
        )


def validate_rows(mapped_rows: MappedRows, context: ValidationContext) -> ValidationResult:
    """Convert and validate `mapped_rows`. Row errors are collected; file-level errors raise `ImportRejectedError`."""
    schema, layout = TABLE_SCHEMAS[str(mapped_rows.layout.table)], mapped_rows.layout
    mapped_rows = apply_value_maps(mapped_rows, context.settings.outcomes)
    if layout.wave_from_cases and "case_id" in mapped_rows.cells:
        mapped_rows = _fill_waves_from_cases(mapped_rows, context)
    errors, notes = RowErrorCollector(mapped_rows), list[str]()
    rows = pa.table(convert_columns(mapped_rows, context.waves, context.settings.timezone, errors, notes))
    if schema.name == "timesheets":
        rows = derive_timesheet_columns(rows, errors)
    if not layout.exact_ids:
        rows = _restore_id_columns(schema, rows, context, errors, notes)
    if schema.name == "calls" and mapped_rows.attempt_numbers is not None and "call_id" not in rows.column_names:
        rows = with_column(
            rows, "call_id", _generate_attempt_ids(rows, mapped_rows.grid_indices, mapped_rows.attempt_numbers)
        )
    if (pair := ORDERED_COLUMN_PAIRS.get(schema.name)) and set(pair) <= set(rows.column_names):
        errors.add(
            find_misordered_rows(schema.name, rows),
            pair[0],
            f"is past the row's {pair[1]}",
            "Correct one of the two.",
            reason="misordered-values",
        )
    if schema.date_column:
        _validate_wave_overlaps(schema, rows, context, errors)

    pa.default_memory_pool().release_unused()
    is_repeat = _find_duplicates(schema, rows, errors)
    is_valid = ~errors.is_invalid & ~is_repeat
    if schema.name == "calls" and (
        invalid_interview_count := int((errors.is_invalid & is_in(rows["outcome"], ["interview"])).sum())
    ):
        notes.append(f"Interviews among the rows that cannot be read: {invalid_interview_count:,}.")
    rows = filter_rows(rows, is_valid)
    is_out_of_range = quarantine.find_out_of_range_rows(schema.name, rows, context.waves)
    date_column = next(
        (name for name in (schema.date_column, "day", "week_ending", "week_starting") if name in mapped_rows.cells), ""
    )
    remedy = "It is kept, but counts in no result unless a wave covers it. Correct the date if it is wrong."
    quarantine_error = (
        RowErrorGroup(
            np.flatnonzero(is_valid)[is_out_of_range],
            date_column,
            quarantine.QUARANTINE_REASON,
            remedy,
            reason="quarantined",
        )
        if is_out_of_range.any()
        else None
    )
    notes += _build_notes(schema, rows, context)
    statement_indices = np.arange(len(rows), dtype=np.int32)[:, None]
    if schema.name == "timesheets":
        rows, statement_indices = aggregate_daily_rows(rows, is_weekly="date" not in mapped_rows.cells)
    has_interview_ids = layout.one_interview and schema.name == "calls" and "call_id" not in rows.column_names
    if has_interview_ids:
        rows = with_column(rows, "call_id", _generate_interview_ids(rows))
    statement = Statement(schema.name, rows, timezone=context.settings.timezone, first_stands=has_interview_ids)
    return ValidationResult(
        statement, errors, quarantine_error, statement_indices, ~is_out_of_range, int(is_repeat.sum()), notes
    )


def find_misordered_rows(table: str, rows: pa.Table) -> np.ndarray:
    """Return a mask of the rows that violate the table's entry in `ORDERED_COLUMN_PAIRS`."""
    return to_mask(pc.greater(*(rows[name] for name in ORDERED_COLUMN_PAIRS[table])))


def _fill_waves_from_cases(mapped_rows: MappedRows, context: ValidationContext) -> MappedRows:
    """Fill each missing wave from the row's case, if that case belongs to exactly one wave."""
    cases = context.load_cases()
    cases = filter_rows(cases, ~pd.Series(factorize_rows(cases, ["case_id"])).duplicated(keep=False).to_numpy())
    case_indices = arrays.match_rows(pa.table({"case_id": mapped_rows.cells["case_id"]}), cases, ["case_id"])
    wave = arrays.take_or_null(cases["wave"], case_indices)
    return replace(
        mapped_rows,
        cells=mapped_rows.cells
        | {"wave": coalesce_text(mapped_rows.cells["wave"], wave) if "wave" in mapped_rows.cells else wave},
    )


def _restore_id_columns(
    schema: TableSchema, rows: pa.Table, context: ValidationContext, errors: RowErrorCollector, notes: list[str]
) -> pa.Table:
    """Restore lost leading zeros in each id column, by comparison with the survey's known ids."""
    for name, defining_table in DEFINING_TABLE_BY_ID_COLUMN.items():
        if name not in schema.column_names or name not in rows.column_names:
            continue
        column = arrays.to_array(rows[name])
        if not pc.ascii_is_decimal(column.dictionary).true_count:
            continue
        if name == "case_id":
            waves = list_distinct_values(rows["wave"]) if "wave" in rows.column_names else []
            time_range = (
                pc.min_max(rows[schema.date_column]).as_py() if schema.date_column and not waves else {"min": None}
            )
            first_time, last_time = (
                np.datetime64(time_range[end]) if time_range["min"] else None for end in ("min", "max")
            )
            known_ids = context.load_case_ids(waves, first_time, last_time)
        elif defining_table == "cases":
            known_ids = context.load_case_column_values(name)
        else:
            known_ids = (
                list_distinct_values(context.waves["wave"])
                if name == "wave"
                else sorted(context.load_interviewer_ids())
            )
        rows = with_column(
            rows, name, restore_leading_zeros(name, column, known_ids, schema.name == defining_table, errors, notes)
        )
    return rows


def _generate_attempt_ids(rows: pa.Table, grid_indices: np.ndarray, attempt_numbers: np.ndarray) -> pa.DictionaryArray:
    """Generate a deterministic `call_id` for each attempt that equals an earlier one on the same line."""
    is_repeat = is_duplicate(factorize_rows(with_column(rows, "origin", grid_indices), [*rows.column_names, "origin"]))
    key_rows = rows.select([name for name in ("wave", "case_id", "called_at") if name in rows.column_names]).filter(
        is_repeat
    )
    ids = np.full(len(rows), None)
    ids[is_repeat] = [
        f"attempt {number} of {' '.join(str(value) for value in row.values() if value)}"
        for number, row in zip(attempt_numbers[is_repeat], key_rows.to_pylist(), strict=True)
    ]
    return arrays.to_text_array(ids.tolist())


def _generate_interview_ids(rows: pa.Table) -> pa.DictionaryArray:
    """Generate one `call_id` per interviewed case, so that a re-completed form matches across files."""
    cases = rows.select([name for name in ("wave", "case_id") if name in rows.column_names]).to_pylist()
    ids = [f"interview of {' '.join(filter(None, case.values()))}" for case in cases]
    return arrays.to_text_array(pa.array(ids, pa.string(), mask=~is_in(rows["outcome"], ["interview"])))


def _validate_wave_overlaps(
    schema: TableSchema, rows: pa.Table, context: ValidationContext, errors: RowErrorCollector
) -> None:
    has_no_wave = ~is_not_null(rows["wave"]) if "wave" in rows.column_names else np.ones(len(rows), bool)
    starts, _ = quarantine.compute_wave_intervals(context.waves)
    if has_no_wave.any() and (quarantine.count_containing_waves(starts, context.waves, quarantine.NO_MARGIN) > 1).any():
        times = arrays.to_local_times(rows, str(schema.date_column), context.settings.timezone)
        is_ambiguous = has_no_wave & (quarantine.count_containing_waves(times, context.waves, quarantine.NO_MARGIN) > 1)
        errors.add(
            is_ambiguous,
            str(schema.date_column),
            "falls where two waves overlap",
            "Give the row its wave.",
            reason="ambiguous-wave",
        )


def _find_duplicates(schema: TableSchema, rows: pa.Table, errors: RowErrorCollector) -> np.ndarray:
    """Return a mask of duplicate rows. Rows with the same key but different values are all added to `errors`."""
    if schema.name == "timesheets":
        # An interviewer-day is replaced as a unit, so storing part of it would lose hours.
        day_codes = factorize_rows(rows, schema.key)
        has_invalid_day = np.isin(day_codes, day_codes[errors.is_invalid]) & ~errors.is_invalid
        errors.add(
            has_invalid_day,
            "interviewer_id",
            "has a bad row on the same day",
            "Correct that row: a day is stored whole.",
            reason="invalid-row-on-same-day",
        )
        return np.zeros(len(rows), bool)
    is_repeat = is_duplicate(factorize_rows(rows, rows.column_names)) & ~errors.is_invalid
    if set(schema.key) <= set(rows.column_names):
        candidate_indices = np.flatnonzero(~is_repeat & ~errors.is_invalid & is_not_null(rows[schema.key[-1]]))
        keys = factorize_rows(rows, schema.key)
        conflicting_keys = keys[candidate_indices][is_duplicate(keys[candidate_indices])]
        name = "case_id" if "case_id" in schema.key else schema.key[0]
        remedy = f"Keep one row for each {' and '.join(schema.key)}."
        errors.add(
            np.isin(keys, conflicting_keys) & ~errors.is_invalid,
            name,
            "is on another row too, with other values",
            remedy,
            reason="conflicting-rows",
        )
    if errors.mapped_rows.layout.one_interview:
        interview_indices = np.flatnonzero(is_in(rows["outcome"], ["interview"]) & ~errors.is_invalid & ~is_repeat)
        sorted_indices = interview_indices[
            np.argsort(arrays.to_datetime64(rows["called_at"])[interview_indices], kind="stable")
        ]
        is_repeat[sorted_indices[is_duplicate(factorize_rows(rows, ["case_id"])[sorted_indices])]] = True
    return is_repeat & ~errors.is_invalid


def _build_notes(schema: TableSchema, rows: pa.Table, context: ValidationContext) -> list[str]:
    notes = []
    if schema.name == "calls":
        if untimed_count := int(is_in(rows["clock"], ["day"]).sum()):
            notes.append(f"Calls with a date but no time of day: {untimed_count:,}.")
        if (
            no_interviewer_count := rows["interviewer_id"].null_count
            if "interviewer_id" in rows.column_names
            else len(rows)
        ):
            notes.append(
                f"Rows with no interviewer, which change a case's status but are no attempt: {no_interviewer_count:,}."
            )
    wave_names = list_distinct_values(rows["wave"]) if schema.name != "waves" and "wave" in rows.column_names else []
    if unknown_waves := sorted(set(wave_names) - set(list_distinct_values(context.waves["wave"]))):
        notes.append(
            f"These waves are not known yet, and their rows count once they are: {', '.join(unknown_waves[:8])}."
        )
    return notes
