"""Builds an import plan by reading, mapping and validating every file, without writing to the database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from sqlalchemy.orm import Session

from fieldcast.app.imports import table_detection
from fieldcast.app.imports.archives import SourceFile, extract_archives, sample_source
from fieldcast.app.imports.column_mapping import MappedRows, apply_layout, list_mapped_columns, split_extra_columns
from fieldcast.app.imports.grid import Grid, list_non_ascii_letters
from fieldcast.app.imports.mapping_validation import validate_mappings
from fieldcast.app.imports.options import ImportOptions
from fieldcast.app.imports.readers import READERS, read_grids
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.imports.settings_changes import merge_settings, read_settings
from fieldcast.app.imports.table_detection import MappingPreset, deep_merge
from fieldcast.app.imports.validation import ValidationResult, validate_rows
from fieldcast.app.imports.validation_context import ValidationContext
from fieldcast.app.records.column_names import normalize_name
from fieldcast.app.records.journal import compute_change
from fieldcast.app.records.quarantine import load_waves
from fieldcast.app.records.table_schemas import TABLE_NAMES, TABLE_SCHEMAS
from fieldcast.app.surveys.service import parse_settings
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback, ignore_progress
from fieldcast.models.survey.layout import FileLayout
from fieldcast.models.survey.settings import SurveySettings


@dataclass
class SourceTable:
    """One file or worksheet and the result of each completed stage. Later stages are None after an error."""

    name: str
    grid: Grid | None = None
    layout: FileLayout = field(default_factory=FileLayout)
    preset: MappingPreset | None = None
    saved_layout_name: str | None = None
    mapped_rows: MappedRows | None = None
    validation: ValidationResult | None = None
    blocking_errors: Sequence[RowError] = ()
    is_ignored: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def has_missing_columns(self) -> bool:
        return bool(table_detection.list_missing_columns(self.layout))


@dataclass
class ImportPlan:
    """The validated source tables and settings of one import."""

    options: ImportOptions
    source_tables: list[SourceTable] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that the import supplies."""
    settings_files: list[str] = field(default_factory=list)
    is_single_batch: bool = False
    """Whether the source tables are groups of one list of rows, which get a single report."""
    is_sampled: bool = False
    """Whether any file was truncated. A sampled plan is for previews and must not be stored."""


def build_import_plan(
    session: Session,
    survey: SurveyRow,
    sources: Sequence[SourceFile],
    options: ImportOptions,
    progress: ProgressCallback = ignore_progress,
    *,
    is_interactive: bool = False,
    sample_large_files: bool = False,
) -> ImportPlan:
    """Read, map and validate `sources`.

    `is_interactive` allows less certain guesses, since a user reviews the mapping.
    `sample_large_files` reads only the start of very large text files.
    """
    plan = ImportPlan(options)
    with TemporaryDirectory(prefix="fieldcast-") as temp_directory:
        files = extract_archives(sources, Path(temp_directory))
        if sample_large_files:
            samples = [sample_source(source, Path(temp_directory)) for source in files]
            plan.is_sampled, files = samples != files, samples
        for source in (file for file in files if file.suffix == ".toml" and file.name not in options.ignored):
            try:
                plan.settings = merge_settings(plan.settings, read_settings(source))
                plan.settings_files.append(source.name)
            except ImportRejectedError as rejection:
                plan.source_tables.append(SourceTable(source.name, blocking_errors=rejection.row_errors))
        if options.outcomes:
            validate_mappings({"outcomes": options.outcomes})
            plan.settings = merge_settings(plan.settings, {"outcomes": options.outcomes})
        settings = parse_settings(merge_settings(survey.stored_settings, plan.settings))
        data_files = [source for source in files if source.suffix != ".toml"]
        tables_by_container: dict[str | None, list[SourceTable]] = {}
        for index, source in enumerate(data_files):
            progress(0.3 * index / len(data_files), f"Reading {source.name}")
            file_tables = list(_read_source_tables(source, settings, options, is_interactive))
            tables_by_container.setdefault(source.container, []).extend(file_tables)
            plan.source_tables += file_tables
    for container, source_tables in tables_by_container.items():
        if container and any(source_table.preset for source_table in source_tables):
            _ignore_tables(
                [
                    source_table
                    for source_table in source_tables
                    if source_table.grid is not None and not source_table.layout.table
                ],
                "it is another part of the export",
            )
    validate_source_tables(session, survey, plan, settings, progress)
    return plan


def validate_source_tables(
    session: Session,
    survey: SurveyRow,
    plan: ImportPlan,
    settings: SurveySettings,
    progress: ProgressCallback = ignore_progress,
    *,
    is_partial: bool = False,
) -> None:
    """Validate in schema order, so that waves, interviewers and cases precede the rows that refer to them."""
    context = ValidationContext(session, survey, settings, load_waves(session, survey))
    table_order = {table: index for index, table in enumerate(TABLE_SCHEMAS)}
    plan.source_tables.sort(key=lambda source_table: table_order.get(str(source_table.layout.table), len(table_order)))
    for index, source_table in enumerate(plan.source_tables):
        if source_table.grid is None or source_table.is_ignored or source_table.blocking_errors:
            continue
        progress(0.3 + 0.2 * index / len(plan.source_tables), f"Checking {source_table.name}")
        pa.default_memory_pool().release_unused()
        try:
            source_table.mapped_rows = apply_layout(source_table.grid, source_table.layout, is_partial=is_partial)
            source_table.validation = validate_rows(source_table.mapped_rows, context)
        except ImportRejectedError as rejection:
            source_table.blocking_errors = rejection.row_errors
            continue
        source_table.notes += _iter_mapping_notes(source_table, source_table.grid)
        context.pending_statements.append(source_table.validation.statement)
        if source_table.layout.table == "waves" and not is_partial:
            context.waves = compute_change(session, survey, context.pending_statements, 0).rows


def _read_source_tables(
    source: SourceFile, settings: SurveySettings, options: ImportOptions, is_interactive: bool
) -> Iterator[SourceTable]:
    if source.path.is_dir():
        yield from _ignore_tables(
            [SourceTable(source.name)], "it is a subfolder. To import its files, give its own path"
        )
        return
    may_be_non_table = (
        source.container is not None
        and source.suffix in ("", ".txt", ".json")
        and not table_detection.infer_table_from_name(source.name)[0]
    )
    if source.name in options.ignored or (source.container and source.suffix not in READERS):
        yield from _ignore_tables([SourceTable(source.name)], "it is not a table")
        return
    try:
        encoding = options.chosen.get(source.name, options.layout).encoding
        grids = read_grids(source, table_detection.list_known_names(settings), encoding)
        source_tables = [resolve_source_table(grid, settings, options, is_interactive) for grid in grids]
    except ImportRejectedError as rejection:
        source_tables = [SourceTable(source.name, blocking_errors=rejection.row_errors)]
    unrecognized_tables = [source_table for source_table in source_tables if not source_table.layout.table]
    if may_be_non_table or len(unrecognized_tables) < len(source_tables) > 1:
        _ignore_tables(unrecognized_tables, "it is not recognised as a table")
    if len(source_tables) > 1 or (options.layout.sheet and source_tables[0].grid and source_tables[0].grid.worksheet):
        _select_worksheets(source, source_tables, options)
    yield from source_tables
    hidden_worksheets = source_tables[0].grid.hidden_worksheets if source_tables[0].grid is not None else ()
    yield from _ignore_tables(
        [SourceTable(f"{source.name}, sheet {worksheet}") for worksheet in hidden_worksheets], "the sheet is hidden"
    )


def _select_worksheets(source: SourceFile, source_tables: list[SourceTable], options: ImportOptions) -> None:
    """Ignore the worksheets that are not requested or lack columns, and block those that are ambiguous."""
    tables_by_worksheet = {
        str(source_table.grid.worksheet): source_table for source_table in source_tables if source_table.grid
    }
    if requested_worksheet := options.layout.sheet:
        if requested_worksheet not in tables_by_worksheet:
            raise ImportRejectedError(
                RowError(
                    source.name,
                    "is not one of its sheets",
                    f"They are: {', '.join(tables_by_worksheet)}.",
                    value=requested_worksheet,
                    reason="unknown-worksheet",
                )
            )
        _ignore_tables(
            [
                source_table
                for worksheet, source_table in tables_by_worksheet.items()
                if worksheet != requested_worksheet
            ],
            "another sheet was chosen",
        )
    elif options.layout.table:
        _ignore_tables(
            [source_table for source_table in source_tables if source_table.has_missing_columns][
                : len(source_tables) - 1
            ],
            "it lacks columns",
        )
    for table in TABLE_SCHEMAS if not requested_worksheet else ():
        # A second worksheet for the same table could be additional rows or an obsolete draft.
        candidates = [
            source_table
            for source_table in source_tables
            if source_table.layout.table == table
            and not source_table.is_ignored
            and source_table.name not in options.chosen
        ]
        if complete_candidates := [source_table for source_table in candidates if not source_table.has_missing_columns]:
            # The file name suggests its table for every worksheet, including those that hold only notes.
            _ignore_tables(
                [source_table for source_table in candidates if source_table.has_missing_columns],
                "it lacks columns",
            )
        for source_table in complete_candidates if len(complete_candidates) > 1 else ():
            worksheets = (str(candidate.grid and candidate.grid.worksheet) for candidate in complete_candidates)
            problem = f"more than one sheet holds {table}: {', '.join(worksheets)}"
            source_table.blocking_errors = [
                RowError(source.name, problem, "Choose one with the option sheet.", reason="ambiguous-worksheet")
            ]


def _ignore_tables(source_tables: list[SourceTable], explanation: str) -> list[SourceTable]:
    for source_table in source_tables:
        source_table.is_ignored, source_table.blocking_errors = True, ()
        source_table.notes = [f"Not imported, since {explanation}."]
    return source_tables


def resolve_source_table(
    grid: Grid, settings: SurveySettings, options: ImportOptions, is_interactive: bool = False
) -> SourceTable:
    """Choose the layout of `grid`: the user's choice, else a saved layout, else a preset, else a guess."""
    header, source_table = list(grid.columns), SourceTable(grid.name, grid)
    requested_layout = options.chosen.get(grid.name, options.layout)
    table_from_name, is_exact_name = table_detection.infer_table_from_name(grid.name)
    preset = table_detection.find_preset(header)
    source_table.preset = preset if preset and requested_layout.table in (None, preset.layout["table"]) else None
    source_table.saved_layout_name = table_detection.find_saved_layout_name(
        header, settings, requested_layout.table or (table_from_name if is_exact_name else None)
    )
    saved_layout = settings.layouts.get(source_table.saved_layout_name or "")
    # A header that is only similar to the saved one may belong to another table.
    is_inexact_match = (
        saved_layout is not None
        and bool(saved_layout.header)
        and set(saved_layout.header) != set(header)
        and not requested_layout.table
    )
    if (
        saved_layout
        and is_inexact_match
        and table_detection.guess_table(grid.name, header, settings) not in (None, saved_layout.table)
    ):
        saved_layout, source_table.saved_layout_name = None, None
    if grid.name in options.ignored:
        return _ignore_tables([source_table], "you chose to leave it out")[0]
    if requested_layout.table not in (None, *TABLE_SCHEMAS):
        raise ImportRejectedError(
            RowError(
                grid.name,
                "is not a table",
                f"The tables are: {', '.join(TABLE_SCHEMAS)}.",
                value=requested_layout.table,
                reason="unknown-table",
            )
        )

    overrides = requested_layout.model_dump(exclude_defaults=True)
    if grid.name in options.chosen and requested_layout.table and requested_layout.columns:
        source_table.layout = requested_layout
    elif saved_layout and requested_layout.question in (None, saved_layout.question):
        # Columns added since the layout was saved are guessed, so that they are not silently dropped.
        layout = FileLayout(**deep_merge(saved_layout.model_dump(exclude_defaults=True), overrides))
        guessable_columns = {*header} - {*map(normalize_name, saved_layout.header)} | list_mapped_columns(grid, layout)
        source_table.layout = table_detection.complete_layout(
            layout, [name for name in header if name in guessable_columns], settings
        )
    else:
        preset_values = (
            source_table.preset.build_layout(requested_layout.question).model_dump(exclude_defaults=True)
            if source_table.preset
            else {}
        )
        layout = FileLayout(**deep_merge(preset_values, overrides))
        if table := layout.table or table_detection.guess_table(grid.name, header, settings):
            layout = table_detection.complete_layout(
                layout.with_changes(table=table), header, settings, allow_uncertain=is_interactive
            )
            layout = layout.with_changes(columns=layout.columns | requested_layout.columns)
        source_table.layout = _enable_wave_lookup(layout) if is_interactive else layout
    if not source_table.layout.table:
        problem = (
            f"neither its name nor its columns ({', '.join(list(grid.headings.values())[:8])}) tell which table it is"
        )
        remedy = f"Name the table with the option table, or in the file's name: {', '.join(TABLE_NAMES[:-1])}."
        source_table.blocking_errors = [
            RowError(grid.name, problem, remedy, grid.header_line, reason="undetected-table")
        ]
    return source_table


def _enable_wave_lookup(layout: FileLayout) -> FileLayout:
    if layout.table in ("responses", "assignments") and "wave" in table_detection.list_missing_columns(layout):
        return layout.with_changes(wave_from_cases=True)
    return layout


def _iter_mapping_notes(source_table: SourceTable, grid: Grid) -> Iterator[str]:
    layout, schema = source_table.layout, TABLE_SCHEMAS[str(source_table.layout.table)]
    personal_names = split_extra_columns(grid, layout)[1]
    if preset := source_table.preset:
        yield f"Read as {preset.title}. {'' if layout.question else preset.note or ''}".strip()
    elif renames := [
        f"{target} from {grid.headings[spec]}"
        for target, spec in layout.columns.items()
        if target != spec in grid.headings
    ]:
        yield f"Read {', '.join(renames)}."
    if not grid.encoding.startswith("utf") and not layout.encoding:
        # Detection is unreliable on little text. Single letters reveal a wrong encoding without exposing names.
        letters = " ".join(list_non_ascii_letters(grid)[:12])
        yield f"The text was read as {grid.encoding}, with the letters {letters}. If they are wrong, name the encoding."
    if personal_names:
        yield f"Left out, since they look personal: {', '.join(grid.headings[name] for name in personal_names)}."
    mapped_names = list_mapped_columns(grid, layout)
    if (
        not schema.allows_extra_columns
        and not source_table.preset
        and (unused_headings := [heading for name, heading in grid.headings.items() if name not in mapped_names])
    ):
        heading_list = ", ".join(unused_headings[:12]) + ", …" * (len(unused_headings) > 12)
        yield f"Not stored, since {schema.name} has no such columns: {heading_list}."


def build_saved_layouts(plan: ImportPlan) -> dict[str, Any]:
    """Return the user's layouts to save, by name, without the file-specific wave, year and encoding."""
    layouts = {}
    for source_table in plan.source_tables:
        if source_table.validation and source_table.grid and source_table.name in plan.options.chosen:
            fixed = {name: value for name, value in source_table.layout.fixed.items() if name not in ("wave", "year")}
            layout = source_table.layout.with_changes(
                header=list(source_table.grid.columns), fixed=fixed, encoding=None
            )
            layouts[source_table.saved_layout_name or f"{layout.table} like {source_table.name}"] = layout.model_dump(
                mode="json", exclude_defaults=True
            )
    return layouts
