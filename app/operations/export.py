"""Export of a survey in Fieldcast's native layout. Importing the export reproduces the survey's results."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import tomli_w
from sqlalchemy.orm import Session

from fieldcast.app.decisions.overrides import apply_switches, load_adopted_switches
from fieldcast.app.imports.privacy import is_personal_column
from fieldcast.app.records import bulk
from fieldcast.app.records.arrays import TEXT, to_array, to_text_array, with_column
from fieldcast.app.records.file_writers import encode_csv, encode_zip, format_call_times
from fieldcast.app.records.queries import to_frame
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.app.records.tables import RECORD_TABLES
from fieldcast.app.surveys.service import IMPORT_ONLY_SETTINGS
from fieldcast.app.surveys.tables import SurveyRow


def export_survey(session: Session, survey: SurveyRow) -> bytes:
    """Return a zip archive with one CSV file per non-empty table, and `survey.toml`."""
    tables = {
        name: bulk.read_rows(session, survey, name, RECORD_TABLES[name].c.survey_id == survey.id)
        for name in TABLE_SCHEMAS
    }
    tables = _apply_adopted_switches(session, survey, tables)
    # The saved mappings describe the field office's files and would misread the exported ones.
    settings = survey.settings.model_dump(
        mode="json", exclude_unset=True, exclude_none=True, exclude=IMPORT_ONLY_SETTINGS
    )
    members = {}
    for name, rows in tables.items():
        if len(rows):
            rows = _sort_rows(name, format_call_times(rows) if name == "calls" else rows)
            members[f"{name}.csv"] = encode_csv(rows)
            if layout := _build_personal_column_layout(name, rows):
                settings.setdefault("layouts", {})[f"exported {name}"] = layout
    return encode_zip(members | {"survey.toml": tomli_w.dumps(settings).encode()})


def _sort_rows(table: str, rows: pa.Table) -> pa.Table:
    schema = TABLE_SCHEMAS[table]
    names = [schema.date_column, *schema.column_names] if schema.date_column else schema.key
    keys = pa.table(
        {name: to_array(rows[name]).dictionary_decode() if rows[name].type == TEXT else rows[name] for name in names}
    )
    return rows.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))


def _build_personal_column_layout(table: str, rows: pa.Table) -> dict[str, Any] | None:
    """Return a layout that keeps the stored personal-looking columns on re-import, or None if there are none."""
    extra_names = [name for name in rows.column_names if name not in TABLE_SCHEMAS[table].column_names]
    personal_names = [name for name in extra_names if is_personal_column(name, name, to_array(rows[name]))]
    columns = {name: name for name in TABLE_SCHEMAS[table].column_names}
    return (
        {"table": table, "header": rows.column_names, "columns": columns, "keep": personal_names}
        if personal_names
        else None
    )


def _apply_adopted_switches(session: Session, survey: SurveyRow, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
    if not (switches := load_adopted_switches(session, survey)):
        return tables
    frames = apply_switches({name: to_frame(name, rows, survey) for name, rows in tables.items()}, switches)
    updated_tables = {}
    for name in ("calls", "timesheets"):
        updated_tables[name] = with_column(
            tables[name], "wave", to_text_array(pa.array(frames[name]["wave"], pa.string()))
        )
    for name in ("waves", "cases"):
        rows = pa.Table.from_pandas(frames[name], preserve_index=False)
        arrow_types = {field.name: field.type for field in tables[name].schema}
        columns = {
            column: to_array(rows[column]).cast(arrow_types[column])
            if arrow_types.get(column, TEXT) != TEXT
            else to_text_array(rows[column])
            for column in rows.column_names
        }
        updated_tables[name] = pa.table(columns)
    return tables | updated_tables
