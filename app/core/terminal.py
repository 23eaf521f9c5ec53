"""Shared CLI options and output helpers. Results go to stdout; progress and messages go to stderr."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fieldcast.app.core.errors import InvalidInputError, validate_model

if TYPE_CHECKING:
    from pydantic import BaseModel

    from fieldcast.app.core.report_tables import ReportTable
    from fieldcast.models.progress import ProgressCallback

SurveyArgument = Annotated[str, typer.Argument(metavar="SURVEY", help="Name of the survey.")]
WaveOption = Annotated[str | None, typer.Option(help="Name of the wave. Defaults to the latest with activity.")]
AsOfWeekOption = Annotated[
    int | None, typer.Option(help="Use only data up to the end of this week. Defaults to the last complete week.")
]
SeedOption = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Random seed. Defaults to the seed of stored runs.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
OptionalColumnName = str | None


def parse_options[ModelT: BaseModel](model_class: type[ModelT], context: typer.Context) -> ModelT:
    """Validate the command's non-empty parameters that are fields of `model_class`."""
    values = {name: value for name, value in context.params.items() if name in model_class.model_fields}
    return validate_model(model_class, {name: value for name, value in values.items() if value not in (None, "")})


def build_column_option(help_text: str, help_panel: str | None = None) -> Any:
    """Return a Typer option that takes one column name."""
    return typer.Option(metavar="COL", help=help_text, rich_help_panel=help_panel)


def build_column_list_option(help_text: str, help_panel: str | None = None) -> Any:
    """Return a Typer option that takes a list of column names."""
    return typer.Option(metavar="COLS", help=help_text, rich_help_panel=help_panel)


def print_status(*messages: str) -> None:
    """Print each message to stderr."""
    for message in messages:
        print(message, file=sys.stderr, flush=True)


def print_json(result: Any) -> None:
    from pydantic_core import to_json

    sys.stdout.buffer.write(to_json(result, indent=2, inf_nan_mode="null") + b"\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column_index, header in enumerate(headers):
        table.add_column(header, justify="right" if column_index else "left")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def print_report_table(table: ReportTable, currency: str = "USD") -> None:
    rows = (
        [column.format_with_interval(row.get(column.key), currency) for column in table.columns] for row in table.rows
    )
    print_table([column.label for column in table.columns], rows)


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar, which is disabled unless stderr is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (BarColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as progress_bar:
        task = progress_bar.add_task("", total=1)
        yield lambda fraction, step: progress_bar.update(task, completed=fraction, description=step)


def validate_output_paths(output_paths: Iterable[Path | None], input_paths: Iterable[Path | None]) -> None:
    """Reject an output path that repeats another path, is a directory or has no parent directory.

    Call it before the computation, which can take minutes.
    """
    used_paths = [path.resolve() for path in input_paths if path]
    for path in filter(None, output_paths):
        if path.resolve() in used_paths:
            raise InvalidInputError(
                f"{path} is already named in this command, and would be overwritten. Choose another name.",
                reason="output-path-reused",
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InvalidInputError(
                f"{path} cannot be written. Name a file in a folder that exists.", reason="output-path-invalid"
            )
        used_paths.append(path.resolve())


def write_output_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InvalidInputError(
            f"{path} cannot be written: {error.strerror}. Is it open in another program?", reason="output-not-writable"
        ) from None
