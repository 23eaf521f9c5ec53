"""The `status` and `export` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fieldcast.app.core.terminal import JsonOption, SurveyArgument, print_json, print_status, print_table

commands = typer.Typer()


@commands.command("status")
def run_status_command(survey: SurveyArgument, as_json: JsonOption = False) -> None:
    """Show how many rows of each table a survey holds."""
    from fieldcast.app.core.database import begin_consistent_read
    from fieldcast.app.records.row_counts import get_cached_row_counts
    from fieldcast.app.surveys.service import get_survey

    with begin_consistent_read() as session:
        row_counts = get_cached_row_counts(session, get_survey(session, survey))
    if as_json:
        print_json({"rows": row_counts})
    else:
        print_table(["Table", "Rows"], [(table, f"{count:,}") for table, count in row_counts.items()])


@commands.command("export")
def run_export_command(
    survey: SurveyArgument, file: Annotated[Path, typer.Argument(dir_okay=False, help="Zip file to write.")]
) -> None:
    """Write a survey's tables and settings to a zip file that `import` reads."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.core.database import begin_consistent_read, begin_transaction
    from fieldcast.app.operations.export import export_survey
    from fieldcast.app.records.file_writers import write_file
    from fieldcast.app.surveys.service import get_survey

    with begin_consistent_read() as session:
        write_file(file, export_survey(session, get_survey(session, survey)))
    with begin_transaction() as session:
        record_audit_entry(session, CLI_ACTOR_NAME, get_survey(session, survey), "Export", file.name)
    print_status(f"Wrote {file}.")
