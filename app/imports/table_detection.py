"""Infers a file's target table and column mapping from its name and header only."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.table_schemas import TABLE_SCHEMAS
from fieldcast.models.survey.layout import FileLayout
from fieldcast.models.survey.settings import SurveySettings

# Sets of component columns that can replace a required column.
COMPONENT_ALTERNATIVES = {
    "called_at": [{"month", "day"}],
    "date": [{"week_ending"}, {"week_starting"}],
    "hours": [{"minutes"}, {"start_time", "end_time"}],
}
ENTITY_TABLES = ("interviewers", "cases", "responses")
NUMBER_PLACEHOLDER = re.compile(r"\{[nk]\}")


@dataclass(frozen=True)
class MappingPreset:
    """A built-in layout for a known export format, defined in `mapping_presets.toml`."""

    title: str
    layout: dict[str, Any]
    question_label: str | None = None
    """The label of the form field that asks which question holds the outcome."""
    note: str | None = None
    question_overrides: dict[str, Any] | None = None
    """Overrides of `layout` that apply once that question is named."""

    def build_layout(self, question: str | None) -> FileLayout:
        overrides = self.question_overrides if question and self.question_overrides else {}
        return FileLayout(**deep_merge(self.layout, overrides), question=question)


def deep_merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Recursively merge `overrides` into a copy of `base`."""
    nested = {
        key: deep_merge(base[key], value)
        for key, value in overrides.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | overrides | nested


@cache
def _load_resource(name: str) -> dict[str, Any]:
    return tomllib.loads((files("fieldcast.app.imports") / name).read_text("utf-8"))


@cache
def load_mapping_presets() -> list[MappingPreset]:
    entries = _load_resource("mapping_presets.toml")
    resolved_entries = [deep_merge(entries.get(entry.get("extends"), {}), entry) for entry in entries.values()]
    return [
        MappingPreset(**{key: value for key, value in entry.items() if key != "extends"}) for entry in resolved_entries
    ]


def get_component_columns(table: str) -> dict[str, str]:
    """Return the label of each column that supplies part of a value of `table`, such as `hour`, by name."""
    return _load_resource("column_synonyms.toml")["components"].get(table, {})


def get_column_description(column: str) -> str:
    return _load_resource("column_synonyms.toml")["descriptions"].get(column, "")


def list_known_names(settings: SurveySettings) -> set[str]:
    """Return the normalised names of all schema columns, synonyms and columns mapped in `settings`."""
    synonyms = _load_resource("column_synonyms.toml")
    name_lists = [schema.column_names for schema in TABLE_SCHEMAS.values()] + list(synonyms["columns"].values())
    name_lists += [aliases for table in synonyms["table_columns"].values() for aliases in table.values()]
    name_lists += [list(columns.values()) for columns in settings.columns.values()]
    name_lists += [list(layout.header) for layout in settings.layouts.values()]
    return {normalize_name(name) for name_list in name_lists for name in name_list}


def find_columns(spec: str, header: Collection[str]) -> dict[int, str]:
    """Return the columns that match a `spec` such as `a|b` or `result{n}`, by number (0 if unnumbered)."""
    for alternative in (spec, *spec.split("|")):
        pieces = [re.escape(_strip_separators(piece)) for piece in NUMBER_PLACEHOLDER.split(alternative)]
        pattern = re.compile(r"(\d{1,4})".join(pieces))
        if len(pieces) == 1 and normalize_name(alternative) in header:
            return {0: normalize_name(alternative)}
        name_by_number = {
            int(match[1]) if match.groups() else 0: name
            for name in header
            if (match := pattern.fullmatch(_strip_separators(name)))
        }
        if name_by_number:
            return dict(sorted(name_by_number.items()))
    return {}


def _strip_separators(name: str) -> str:
    return normalize_name(name).replace("_", "")


def list_missing_columns(layout: FileLayout) -> list[str]:
    """Return the required columns that `layout` supplies neither directly nor through components."""
    supplied_columns = {*layout.columns, *layout.fixed, *(["wave"] if layout.wave_from_cases else [])}
    required_columns = TABLE_SCHEMAS[str(layout.table)].required_columns
    return [
        name
        for name in required_columns
        if not any(alternative <= supplied_columns for alternative in [{name}, *COMPONENT_ALTERNATIVES.get(name, [])])
    ]


def find_preset(header: Collection[str]) -> MappingPreset | None:
    return next(
        (
            preset
            for preset in load_mapping_presets()
            if all(find_columns(name, header) for name in preset.layout["header"])
        ),
        None,
    )


def find_saved_layout_name(header: Collection[str], settings: SurveySettings, table: str | None) -> str | None:
    """Return the name of the applicable saved layout whose header is most similar (Jaccard index over 0.5)."""

    def score_layout(layout: FileLayout) -> float:
        if layout.table not in TABLE_SCHEMAS or table not in (None, layout.table):
            return 0
        if not all(find_columns(spec, header) for spec in layout.columns.values()):
            return 0
        saved_header = {normalize_name(name) for name in layout.header}
        return len(saved_header & set(header)) / len(saved_header | set(header)) if saved_header else 0.6

    best_name = max(settings.layouts, key=lambda name: score_layout(settings.layouts[name]), default=None)
    return best_name if best_name is not None and score_layout(settings.layouts[best_name]) > 0.5 else None


def infer_table_from_name(file_name: str) -> tuple[str | None, bool]:
    """Return the table that a file or worksheet name suggests, and whether the name equals the table's."""
    for name in reversed(file_name.rsplit("/", 1)[-1].split(", sheet ")):
        stem = normalize_name(re.sub(r"\.\w+$", "", name))
        if stem in TABLE_SCHEMAS:
            return stem, True
        synonyms = _load_resource("column_synonyms.toml")["tables"]
        keywords = [(table, table) for table in sorted(TABLE_SCHEMAS, key=len, reverse=True) if table != "waves"]
        keywords += [
            (keyword, table) for table in reversed(synonyms) for keyword in synonyms[table] if table != "waves"
        ]
        for keyword, table in [*keywords, *((keyword, "waves") for keyword in ("waves", *synonyms["waves"]))]:
            if re.search(rf"(^|[_\d]){keyword}([_\d]|$)", stem):
                return table, False
    return None, False


def complete_layout(
    layout: FileLayout, header: Collection[str], settings: SurveySettings, *, allow_uncertain: bool = False
) -> FileLayout:
    """Map the remaining columns from the survey's `[columns]`, then by canonical name, then by synonym."""
    table, synonyms = str(layout.table), _load_resource("column_synonyms.toml")
    schema = TABLE_SCHEMAS[table]
    specs = {target: spec.replace("{question}", layout.question or "") for target, spec in layout.columns.items()}
    columns = {
        target: spec for target, spec in (specs | settings.columns.get(table, {})).items() if find_columns(spec, header)
    }
    columns = {target: spec for target, spec in specs.items() if find_columns(spec, header)} | columns
    aliases = synonyms["columns"] | synonyms["table_columns"].get(table, {})
    # A preset or saved layout already defines its date columns, so a form's `time` field is not guessed.
    targets = [*schema.column_names, *(() if layout.header else get_component_columns(table))]
    passes = [{name: [name] for name in schema.column_names}, aliases, synonyms["uncertain"] if allow_uncertain else {}]
    for candidates in passes:
        for target in (name for name in targets if name not in columns):
            # An optional wave is mapped by exact name only, since a similar name may be an unrelated column.
            if target == "wave" and candidates is not passes[0] and "wave" not in schema.required_columns:
                continue
            used_names = {name for spec in columns.values() for name in find_columns(spec, header).values()}
            unused_names = [name for name in header if name not in used_names]
            if source_name := next(
                (matches[0] for name in candidates.get(target, []) if (matches := find_columns(name, unused_names))),
                None,
            ):
                columns[target] = source_name
    for name, alternatives in COMPONENT_ALTERNATIVES.items():
        if name in columns and name not in specs:
            columns = {
                target: spec
                for target, spec in columns.items()
                if target == "minutes" or not any(target in alternative for alternative in alternatives)
            }
    if allow_uncertain and table == "calls":
        columns = _guess_numbered_columns(header, aliases) | columns
    return layout.with_changes(columns=columns)


def _guess_numbered_columns(header: Collection[str], aliases: dict[str, list[str]]) -> dict[str, str]:
    names_by_target = {
        target: [target, *aliases.get(target, [])] for target in ("called_at", "time", "outcome", "mode")
    }
    specs_by_target = {
        target: [f"{name}{{n}}" for name in names if len(find_columns(name + "{n}", header)) > 1]
        for target, names in names_by_target.items()
    }
    return {target: specs[0] for target, specs in specs_by_target.items() if specs}


def guess_table(file_name: str, header: Collection[str], settings: SurveySettings) -> str | None:
    """Return the table that the file name and header indicate, or None if they are ambiguous or conflict."""
    table_from_name, is_exact_name = infer_table_from_name(file_name)
    if is_exact_name:
        return table_from_name
    layouts = {table: complete_layout(FileLayout(table=table), header, settings) for table in TABLE_SCHEMAS}
    complete_tables = [table for table, layout in layouts.items() if not list_missing_columns(layout)]
    distinctive_tables = [table for table in complete_tables if table not in (*ENTITY_TABLES, "awaited_weeks")]
    has_case_id = "case_id" in layouts["cases"].columns
    if table_from_name in distinctive_tables:
        return table_from_name
    if distinctive_tables:
        table = max(distinctive_tables, key=lambda table: len(layouts[table].columns))
        # Only canonical column names are strong enough evidence to override the file name.
        is_exact_match = set(TABLE_SCHEMAS[table].required_columns) <= set(header) and has_case_id == (
            "case_id" in TABLE_SCHEMAS[table].column_names
        )
        return table if is_exact_match or table_from_name not in complete_tables else None
    # Most tables have the few columns that `ENTITY_TABLES` require, so the header alone is insufficient.
    if table_from_name not in (None, "waves") and not (table_from_name == "interviewers" and has_case_id):
        return table_from_name
    table = "cases" if has_case_id else "interviewers"
    is_event_table = any(
        name in header for name in ("called_at", "outcome", "date", "hours", "from_date", "first_date")
    )
    if (
        table in complete_tables
        and len(layouts[table].columns) > len(TABLE_SCHEMAS[table].required_columns)
        and not is_event_table
    ):
        return table
    return None if has_case_id else table_from_name


def list_numbered_patterns(header: Collection[str]) -> list[str]:
    """Return a pattern such as `result{n}` for each set of columns that differ only in a number."""
    patterns = Counter(re.sub(r"\d+", "{n}", name) for name in header if len(re.findall(r"\d+", name)) == 1)
    return [pattern for pattern, count in patterns.items() if count > 1]
