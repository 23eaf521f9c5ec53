"""The `fieldcast` command. Subcommands are listed in `registry.py`, and import their dependencies lazily."""

import gc
import os
import sys

import typer

from fieldcast.app.core.errors import AppError
from fieldcast.app.registry import load_command_groups
from fieldcast.models.errors import InsufficientDataError

cli = typer.Typer(
    help="Interviewer-hours forecasts and phase-switch advice for responsive surveys.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command_group in load_command_groups():
    cli.add_typer(command_group)


def main() -> None:
    # With the default threshold, garbage collection of library objects takes much of a command's run time.
    gc.set_threshold(200_000)
    # The matrices are too small to gain from threads, and the thread count changes the last digits of results.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cli()
    except (AppError, InsufficientDataError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    finally:
        # Skips the full garbage collection at interpreter exit.
        gc.freeze()
