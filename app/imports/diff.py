"""Computes the changes that an import plan would make to the stored rows, without writing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy.orm import Session

from fieldcast.app.imports.import_plan import ImportPlan
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.reports import FileReport, ImportRejectedError, RowError
from fieldcast.app.imports.validation import ORDERED_COLUMN_PAIRS, ValidationResult, find_misordered_rows
from fieldcast.app.records import arrays, journal
from fieldcast.app.records.merge import Statement
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.surveys.tables import SurveyRow


@dataclass(frozen=True)
class ImportDiff:
    """The change to each table and the report on each source table."""

    changes: list[journal.TableChange]
    reports: dict[int, FileReport]
    """Keyed by index in `ImportPlan.source_tables`."""


def compute_diff(session: Session, survey: SurveyRow, plan: ImportPlan, import_id: int = 0) -> ImportDiff:
    diff = ImportDiff([], {})
    for table in TABLE_SCHEMAS:
        results = {
            index: source_table.validation
            for index, source_table in enumerate(plan.source_tables)
            if source_table.validation and source_table.layout.table == table
        }
        if not results:
            continue
        statements = [statement for result in results.values() for statement in result.statements]
        if plan.options.replace:
            # A stored call that superseded the file's version would be removed as missing from the file.
            statements = [replace(statement, first_stands=False) for statement in statements]
            statements += _build_keep_statements(list(results.values()), plan.options)
        change = journal.compute_change(session, survey, statements, import_id)
        _validate_merged_rows(change, plan.source_tables[max(results)].name)
        merge_results = iter(change.merge_results)
        for index, result in results.items():
            file_merge_results = [next(merge_results) for _ in result.statements]
            report = diff.reports[index] = result.build_report(file_merge_results[0].statuses)
            report.removed = sum(merge_result.removed_count for merge_result in file_merge_results)
            report.notes[:0] = plan.source_tables[index].notes
        for index, note in _find_file_conflicts(results) if not plan.is_single_batch else ():
            diff.reports[index].notes.append(note)
        for merge_result in merge_results:
            report.removed += merge_result.removed_count
            keep_statement = statements[-1]
            report.notes += [
                f"It replaces all rows from {keep_statement.first_day} to {keep_statement.last_day}."
            ] * bool(keep_statement.first_day)
        diff.changes.append(change)
    return diff


def _find_file_conflicts(results: dict[int, ValidationResult]) -> Iterator[tuple[int, str]]:
    """Yield (index, note) for each file with rows that conflict with an earlier file of the same import."""
    key = next(iter(results.values())).statement.schema.key
    rows_by_file = {
        index: result.statement.rows
        for index, result in results.items()
        if set(key) <= set(result.statement.rows.column_names)
    }
    if len(rows_by_file) < 2:
        return
    shared_columns = list(set.intersection(*(set(rows.column_names) for rows in rows_by_file.values())))
    rows = arrays.concat_tables(*(rows.select(shared_columns) for rows in rows_by_file.values()))
    file_indices = np.repeat(list(rows_by_file), [len(rows) for rows in rows_by_file.values()])

    def find_first_files(names: Sequence[str]) -> np.ndarray:
        codes = arrays.factorize_rows(rows, names)
        return file_indices[arrays.find_first_indices(codes, codes)]

    first_files = find_first_files(key)
    if (is_conflict := (first_files < file_indices) & arrays.is_not_null(rows[key[-1]])).any():
        is_conflict &= find_first_files(shared_columns) == file_indices
    for file_index in np.unique(file_indices[is_conflict]).tolist():
        conflict_indices = np.flatnonzero(is_conflict & (file_indices == file_index))
        example = ", ".join(str(rows[name][conflict_indices[0]].as_py()) for name in key)
        other_file_name = results[first_files[conflict_indices[0]]].errors.mapped_rows.grid.name
        note = f"Rows on which an earlier file of this import disagrees: {len(conflict_indices):,}"
        yield file_index, f"{note}, such as {example} in {other_file_name}. The later file wins."


def _build_keep_statements(results: list[ValidationResult], options: ImportOptions) -> list[Statement]:
    """Build the statement, if any, that removes rows absent from a full export of one or more files."""
    first_statement, schema = results[0].statement, results[0].statement.schema
    key_columns = first_statement.rows.column_names if schema.name == "calls" else [*schema.key, "wave"]
    names = [
        name
        for name in dict.fromkeys(key_columns)
        if all(name in result.statement.rows.column_names for result in results)
    ]
    keep_statement = replace(
        first_statement,
        action="keep",
        rows=arrays.concat_tables(*(result.statement.rows.select(names) for result in results)),
    )
    if not schema.date_column:
        return [keep_statement] if len(keep_statement.rows) else []
    # Quarantined dates are excluded, so that a reset clock cannot extend the period over valid rows.
    times = (
        arrays.to_local_times(result.statement.rows, schema.date_column, first_statement.timezone)[
            result.statement_indices[result.is_in_range]
        ]
        for result in results
    )
    days = np.concatenate([file_times.ravel() for file_times in times]).astype("datetime64[D]")
    if not len(days) and not (options.first_day and options.last_day):
        return []
    return [
        replace(
            keep_statement, first_day=str(options.first_day or days.min()), last_day=str(options.last_day or days.max())
        )
    ]


def _validate_merged_rows(change: journal.TableChange, file_name: str) -> None:
    """Check the constraints that apply only after incoming columns are merged with stored ones."""
    schema, rows = TABLE_SCHEMAS[change.table], change.inserted_rows

    def reject_rows(mask: np.ndarray, column: str, problem: str, remedy: str, *, reason: str) -> None:
        if mask.any():
            row = rows.filter(mask).slice(0, 1).to_pylist()[0]
            raise ImportRejectedError(
                RowError(
                    file_name,
                    f"{', '.join(str(row[key_column]) for key_column in schema.key)} {problem}",
                    remedy,
                    column=column,
                    reason=reason,
                )
            )

    for name in schema.required_columns:
        reject_rows(
            ~arrays.is_not_null(rows[name]),
            name,
            "is not stored yet",
            f"A new row needs its {name}.",
            reason="missing-value",
        )
    if schema.name in ORDERED_COLUMN_PAIRS and schema.name != "timesheets":
        first, second = ORDERED_COLUMN_PAIRS[schema.name]
        reject_rows(
            find_misordered_rows(schema.name, rows),
            first,
            f"would have its {first} past its {second}",
            "Give both.",
            reason="misordered-values",
        )
