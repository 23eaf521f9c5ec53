"""The `demo` and `practice` commands."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command("demo")
def run_demo_command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port to listen on. 0 selects a free port.")] = 8000,
) -> None:
    """Serve a simulated survey in mid-fieldwork, and print a link that signs you in."""
    from fieldcast.app.accounts.one_time_links import create_admin_sign_in_url
    from fieldcast.app.core.terminal import print_status
    from fieldcast.app.core.urls import build_survey_url
    from fieldcast.app.demo.example import ensure_example_survey
    from fieldcast.app.server import run_server

    survey_url = build_survey_url(ensure_example_survey().name)
    run_server(
        port=port,
        on_ready=lambda base_url: print_status(
            "", "Open this link to see the example:", create_admin_sign_in_url(base_url, survey_url), ""
        ),
    )


@commands.command("practice")
def run_practice_command(
    folder: Annotated[
        Path, typer.Argument(file_okay=False, help="Output directory: a new one, or one that this command wrote.")
    ],
    subsample: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="Subsample file downloaded from Fieldcast. Adds the phase-two weeks."
        ),
    ] = None,
) -> None:
    """Write a simulated field office's files, a folder for each week, on which to practise a whole wave."""
    from fieldcast.app.core.terminal import print_status
    from fieldcast.app.demo.practice import write_practice_files

    last_week = write_practice_files(folder, subsample)
    print_status(
        f"Wrote the folders start and week-01 to week-{last_week:02d} in {folder}. All their data are simulated."
    )
