"""The `serve`, `worker`, `migrate`, `backup`, `restore` and `delete` commands."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.terminal import SurveyArgument, print_status
from fieldcast.app.registry import load_metadata
from fieldcast.models.formatting import format_count

commands = typer.Typer()


@commands.command("serve")
def run_serve_command(
    host: Annotated[
        str, typer.Option(help="Address to listen on. The default accepts only local connections.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port to listen on. 0 selects a free port.")] = 8000,
    worker: Annotated[bool, typer.Option(help="Run background jobs in this process too.")] = True,
) -> None:
    """Serve the pages and the API, with a worker for refits."""
    from fieldcast.app import server

    server.run_server(host, port, with_worker=worker)


@commands.command("worker")
def run_worker_command() -> None:
    """Run refits and other background jobs, without serving pages."""
    from fieldcast.app.server import run_worker

    run_worker()


@commands.command("migrate")
def run_migrate_command() -> None:
    """Bring the database up to this version. Every other command does so too, before its own work."""
    from fieldcast.app.core.database import get_engine
    from fieldcast.app.core.migrations import list_revisions

    get_engine()
    print_status(f"The database is at schema {list_revisions()[-1]}.")


@commands.command("backup")
def run_backup_command(
    file: Annotated[Path, typer.Argument(help="Backup file to create, or - for standard output.")],
) -> None:
    """Write everything that Fieldcast holds to one file. The server can keep running."""
    from tempfile import TemporaryDirectory

    from fieldcast.app.operations.backups import write_backup

    if str(file) == "-":
        survey_count = write_backup(sys.stdout.buffer, load_metadata())
    elif file.exists() or not file.parent.is_dir():
        raise InvalidInputError(
            f"Cannot write {file}: give a name that is not taken, in a folder that exists.",
            reason="output-path-invalid",
        )
    else:
        # Write to a temporary file and rename it, so that `file` is never incomplete.
        with TemporaryDirectory(prefix=".unfinished-", dir=file.parent) as directory:
            temporary_path = Path(directory) / file.name
            temporary_path.touch(mode=0o600)
            with temporary_path.open("wb") as output:
                survey_count = write_backup(output, load_metadata())
                output.flush()
                os.fsync(output.fileno())
            temporary_path.replace(file)
    print_status(f"Backed up {format_count(survey_count, 'survey')}.")


@commands.command("restore")
def run_restore_command(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Backup file to read, or - for standard input.")],
    replace: Annotated[bool, typer.Option("--replace", help="Delete the installation's existing data first.")] = False,
    keep_tokens: Annotated[
        bool,
        typer.Option("--keep-tokens", help="Keep all API tokens in the backup valid, including any revoked since."),
    ] = False,
) -> None:
    """Load a backup into this installation, whether on SQLite or Postgres."""
    from fieldcast.app.operations import backups

    survey_count, revoked_token_names = backups.restore_backup(file, load_metadata(), replace, keep_tokens)
    print_status(f"Restored {format_count(survey_count, 'survey')}. Everyone must sign in again.")
    if revoked_token_names:
        print_status(
            "These tokens may have been revoked since the backup, and no longer work: "
            f"{', '.join(revoked_token_names)}. Create them anew, or restore again with --replace --keep-tokens."
        )
    print_status(
        "Accounts, passwords, roles, mail recipients and the audit log are as they were at the backup, "
        "but an account that was disabled here stays so. Repeat any later change to them, and any later deletion."
    )


@commands.command("delete")
def run_delete_command(
    survey: SurveyArgument,
    cases_before: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="Erase only the case-level data of waves that ended before this date."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
) -> None:
    """Delete a survey, or only its old case-level data, for good."""
    from fieldcast.app.accounts.audit import CLI_ACTOR_NAME, record_audit_entry
    from fieldcast.app.core.database import begin_transaction
    from fieldcast.app.operations import deletion
    from fieldcast.app.surveys.service import get_survey

    with begin_transaction() as session:
        survey_row = get_survey(session, survey)
        waves = deletion.list_ended_waves(session, survey_row, cases_before.date()) if cases_before else None
    if not yes and waves != {}:
        description = f"the cases, calls and responses of {', '.join(waves)} in" if waves else "everything in"
        typer.confirm(f"Delete {description} {survey} for good?", abort=True, err=True)
    with begin_transaction() as session:
        survey_row = get_survey(session, survey)
        if cases_before:
            summary = deletion.erase_cases(session, survey_row, cases_before.date())
            record_audit_entry(session, CLI_ACTOR_NAME, survey_row, "Erase case data", summary)
        else:
            summary = f"the survey {survey}"
            deletion.delete_survey(session, survey_row)
            record_audit_entry(session, CLI_ACTOR_NAME, survey_row, "Delete survey")
    print_status(f"Deleted {summary}. {deletion.vacuum_database()}".strip())
