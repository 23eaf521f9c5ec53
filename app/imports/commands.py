"""The `import` and `undo` commands."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldcast.app.core.errors import InvalidFileError
from fieldcast.app.core.terminal import JsonOption, SurveyArgument, print_json, print_status, show_progress_bar
from fieldcast.app.records.table_schemas import TableName

commands = typer.Typer()
DATE_FORMATS = ["%Y-%m-%d"]


@commands.command("import")
def run_import_command(
    survey: SurveyArgument,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or a directory to import.")],
    table: Annotated[
        TableName | None,
        typer.Option(metavar="NAME", help="Target table, if the file name and header do not identify it."),
    ] = None,
    good_rows: Annotated[
        bool,
        typer.Option("--good-rows", help="Store the valid rows and hold back the invalid ones, instead of failing."),
    ] = False,
    held_back: Annotated[Path | None, typer.Option(help="Write the held-back rows to this zip file.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Treat the files as a full export, and delete stored rows that they lack.")
    ] = False,
    first_day: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, help="First date that --replace covers. Defaults to the files' first."),
    ] = None,
    last_day: Annotated[
        datetime | None,
        typer.Option(formats=DATE_FORMATS, help="Last date that --replace covers. Defaults to the files' last."),
    ] = None,
    wave: Annotated[str | None, typer.Option(help="Wave to assign to rows that specify none.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Worksheet to read. Defaults to all recognised ones.")] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        typer.Option(help="Order of day and month in ambiguous dates such as 01/02/2024."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="Decimal separator of numbers in text.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Text encoding, such as cp1252. Detected by default.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Time zone of the call times. Defaults to the survey's.")] = None,
    question: Annotated[
        str | None, typer.Option(help="Form field that holds the call outcome, for mapping presets.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="Column to store even if detected as personal data. Repeatable.")
    ] = None,
    exact_ids: Annotated[bool, typer.Option("--exact-ids", help="Do not restore leading zeros in ids.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Import files or a folder, creating the survey if need be. Either all of it is stored, or nothing."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.imports.execution import import_paths
    from fieldcast.app.imports.history import build_import_view, iter_summary_lines
    from fieldcast.app.imports.options import build_import_options
    from fieldcast.app.records.file_writers import write_file
    from fieldcast.app.surveys.service import get_or_create_survey

    period = {"first_day": first_day and first_day.date(), "last_day": last_day and last_day.date()}
    read_options = {
        "sheet": sheet,
        "date_order": date_order,
        "decimal": decimal,
        "encoding": encoding,
        "timezone": timezone,
    }
    mapping_options = {"table": table, "wave": wave, "question": question, "keep": keep, "exact_ids": exact_ids}
    options = build_import_options(good_rows=good_rows, replace=replace, **period, **read_options, **mapping_options)
    with begin_transaction() as session, show_progress_bar() as progress:
        survey_row = get_or_create_survey(session, survey)
        try:
            import_row = import_paths(session, survey_row, paths, CLI_ACTOR_NAME, options, progress)
        except InvalidFileError as error:
            detail = re.sub(r"the option (\w+)", lambda match: "--" + match[1].replace("_", "-"), error.detail)
            raise InvalidFileError(f"Nothing was imported.\n{detail}", reason=error.reason) from None
        record_audit_entry(session, CLI_ACTOR_NAME, survey_row, "Import", import_row.title)
        view = build_import_view(session, import_row)
        if held_back and import_row.held_rows:
            write_file(held_back, import_row.held_rows)
    print_json(view) if as_json else print_status(*iter_summary_lines(view))


@commands.command("undo")
def run_undo_command(
    survey: SurveyArgument,
    number: Annotated[
        int,
        typer.Argument(
            metavar="IMPORT", min=1, max=2**31 - 1, help="Number of the import, as shown in the import history."
        ),
    ],
) -> None:
    """Leave a survey as it would be if one import had never been made."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.imports.history import format_undo_message, get_import
    from fieldcast.app.imports.undo import undo_stored_import
    from fieldcast.app.surveys.service import get_survey

    with begin_transaction() as session:
        survey_row = get_survey(session, survey)
        has_changed = undo_stored_import(session, survey_row, get_import(session, survey_row, number), CLI_ACTOR_NAME)
        record_audit_entry(session, CLI_ACTOR_NAME, survey_row, "Undo import", str(number))
    print_status(format_undo_message(number, has_changed))
