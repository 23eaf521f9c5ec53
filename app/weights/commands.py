"""The `fieldcast weights` command."""

from pathlib import Path
from typing import Annotated

import typer

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.terminal import (
    JsonOption,
    OptionalColumnName,
    build_column_list_option,
    build_column_option,
    parse_options,
    print_json,
    print_report_table,
    print_status,
    show_progress_bar,
    validate_output_paths,
    write_output_file,
)

commands = typer.Typer()
FORMAT_BY_SUFFIX = {"": "csv", ".csv": "csv", ".txt": "csv", ".dta": "dta", ".sav": "sav", ".parquet": "parquet"}


DESIGN_PANEL, MODEL_PANEL = "More about the design", "Models, schemes and estimates"


@commands.command("weights")
def run_weights_command(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Table with a row per sampled case, in any import format.")],
    responded: Annotated[str, build_column_option("Response indicator: 1 for respondents, 0 for nonrespondents.")],
    base_weight: Annotated[OptionalColumnName, build_column_option("Design weight.")] = None,
    strata: Annotated[OptionalColumnName, build_column_option("Sampling stratum.")] = None,
    cluster: Annotated[OptionalColumnName, build_column_option("Primary sampling unit.")] = None,
    benchmarks: Annotated[
        OptionalColumnName, build_column_list_option("Variables known for all cases, held out to evaluate the weights.")
    ] = None,
    related: Annotated[
        OptionalColumnName,
        build_column_list_option("Variables related to the benchmarks, also excluded from the models."),
    ] = None,
    ignore: Annotated[OptionalColumnName, build_column_list_option("Columns to exclude from the predictors.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write the rows with a `weight` column to this .csv, .dta, .sav or .parquet file."),
    ] = None,
    replicates: Annotated[int, typer.Option(help="Number of bootstrap replicate weights to add to --out.")] = 0,
    note: Annotated[Path | None, typer.Option(help="Write the methods note to this Markdown file.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Worksheet to read, if FILE is a workbook.")] = None,
    eligible: Annotated[
        OptionalColumnName, build_column_option("Eligibility indicator: 0 for ineligible cases.", DESIGN_PANEL)
    ] = None,
    population_size: Annotated[
        OptionalColumnName, build_column_option("Number of clusters in the stratum's population.", DESIGN_PANEL)
    ] = None,
    phase2_selected: Annotated[
        OptionalColumnName,
        build_column_option("Phase-two selection indicator: 1 or 0 in the pool, otherwise blank.", DESIGN_PANEL),
    ] = None,
    phase2_probability: Annotated[
        OptionalColumnName,
        build_column_option("Phase-two selection probability. Defaults to the proportion selected.", DESIGN_PANEL),
    ] = None,
    phase2_strata: Annotated[
        OptionalColumnName, build_column_option("Stratum of the phase-two subsample.", DESIGN_PANEL)
    ] = None,
    models: Annotated[
        str,
        typer.Option(help="Response models to fit: quick, all, or comma-separated names.", rich_help_panel=MODEL_PANEL),
    ] = "quick",
    core: Annotated[
        OptionalColumnName, build_column_list_option("Predictors of the plain logistic regression.", MODEL_PANEL)
    ] = None,
    rake: Annotated[
        OptionalColumnName, build_column_list_option("Variables to rake to the full sample's margins.", MODEL_PANEL)
    ] = None,
    margins: Annotated[
        Path | None,
        typer.Option(
            help="Table of population margins, with columns variable, level and total.", rich_help_panel=MODEL_PANEL
        ),
    ] = None,
    existing_weight: Annotated[
        OptionalColumnName, build_column_option("Existing weight to include in the comparison.", MODEL_PANEL)
    ] = None,
    scheme: Annotated[
        str | None,
        typer.Option(help="Weighting scheme to output. Defaults to the recommended one.", rich_help_panel=MODEL_PANEL),
    ] = None,
    outcomes: Annotated[
        OptionalColumnName, build_column_list_option("Outcome variables to estimate under each scheme.", MODEL_PANEL)
    ] = None,
    change: Annotated[
        OptionalColumnName,
        build_column_list_option("Column pairs BEFORE:AFTER, to estimate within-person change.", MODEL_PANEL),
    ] = None,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Make nonresponse weights, and test them on variables that no model saw. COLS is a list, with * as a wildcard."""
    from fieldcast.app.datasets.reader import read_table_file
    from fieldcast.app.weights import export, report_tables
    from fieldcast.app.weights.methods_note import render_note_markdown
    from fieldcast.app.weights.options import WeightOptions
    from fieldcast.app.weights.weighting_request import prepare_table_weighting

    options = parse_options(WeightOptions, context)
    if out and out.suffix.lower() not in FORMAT_BY_SUFFIX:
        raise InvalidInputError(
            f"Cannot write weights to {out.name}. Use the suffix .csv, .dta, .sav or .parquet.",
            reason="unsupported-output-format",
        )
    validate_output_paths([out, note], [file, margins])
    table = read_table_file(file, [responded, base_weight, strata, cluster], sheet)
    inputs = prepare_table_weighting(
        table, options, read_table_file(margins, ["variable", "level"]) if margins else None
    )
    with show_progress_bar() as progress:
        weighting = inputs.run_weighting(progress)
    report = weighting.report
    if out:
        rows = export.append_weight_columns(
            table,
            export.build_weight_columns(weighting.weights_by_scheme[report.delivered], weighting.replicate_weights),
        )
        write_output_file(out, export.serialize_table(rows, FORMAT_BY_SUFFIX[out.suffix.lower()], table.grid.labels))
        if "weight" in table.grid.columns:
            print_status(
                f"Note: in {out.name}, the file's own {table.get_heading('weight')} has _original added to its name."
            )
    if note:
        write_output_file(note, render_note_markdown(report, table.name).encode())
    if as_json:
        print_json(report)
    else:
        print(f"Recommended: {report.get_scheme(report.recommended).label} ({report.recommended}).\n{report.reason}")
        for report_table in report_tables.build_terminal_tables(report):
            print(f"\n{report_table.title}")
            print_report_table(report_table)
    print_status(*(f"Left out {exclusion.variable}. {exclusion.reason}" for exclusion in report.left_out))
    print_status(*(f"Warning: {text}" for text in report.warnings), *(f"Note: {text}" for text in report.notes))
