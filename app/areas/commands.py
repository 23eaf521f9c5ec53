"""The `fieldcast areas` command."""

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
DESIGN_PANEL = "The sample's design"
AREA_LEVEL_PANEL = "Direct estimates, of one survey or two"
OUTPUT_PANEL = "Files to write"


@commands.command("areas")
def run_areas_command(
    typer_context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Table of respondents or direct estimates, in any import format.")],
    area: Annotated[str, build_column_option("Area identifier, in FILE and the population table.")],
    population: Annotated[
        Path | None, typer.Option(help="Population table, with a row per area and poststratification cell.")
    ] = None,
    outcome: Annotated[
        OptionalColumnName, build_column_option("Outcome variable, numeric or yes/no, if FILE's rows are respondents.")
    ] = None,
    category: Annotated[str | None, typer.Option(help="Estimate the proportion with this value of --outcome.")] = None,
    missing: Annotated[
        str | None, typer.Option(help="Comma-separated missing-value codes of --outcome, or `none`.")
    ] = None,
    count: Annotated[
        OptionalColumnName, build_column_option("Count or proportion of people in each row of the population table.")
    ] = None,
    relative_counts: Annotated[
        bool,
        typer.Option(
            "--relative-counts", help="Treat --count as relative sizes, such as thousands, not as numbers of people."
        ),
    ] = False,
    person: Annotated[
        OptionalColumnName,
        build_column_list_option("Categorical person-level predictors, in FILE and the population table."),
    ] = None,
    context: Annotated[OptionalColumnName, build_column_list_option("Area-level predictors.")] = None,
    region: Annotated[OptionalColumnName, build_column_option("Region that contains each area.")] = None,
    population_area: Annotated[
        OptionalColumnName, build_column_option("Area identifier in the population table. Defaults to --area.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="Estimation method, such as shrinkage, mrp, automrp, bart or fay_herriot.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Also fit the other methods, for comparison.")] = False,
    sheet: Annotated[str | None, typer.Option(help="Worksheet to read, if FILE is a workbook.")] = None,
    weight: Annotated[
        OptionalColumnName, build_column_option("Survey weight of each respondent.", DESIGN_PANEL)
    ] = None,
    strata: Annotated[OptionalColumnName, build_column_option("Sampling stratum.", DESIGN_PANEL)] = None,
    cluster: Annotated[OptionalColumnName, build_column_option("Primary sampling unit.", DESIGN_PANEL)] = None,
    estimate: Annotated[
        OptionalColumnName, build_column_option("Direct estimate, if FILE's rows are areas.", AREA_LEVEL_PANEL)
    ] = None,
    se: Annotated[
        OptionalColumnName, build_column_option("Standard error of the direct estimate.", AREA_LEVEL_PANEL)
    ] = None,
    effective_n: Annotated[
        OptionalColumnName, build_column_option("Effective sample size of the direct estimate.", AREA_LEVEL_PANEL)
    ] = None,
    means: Annotated[
        bool,
        typer.Option(
            "--means",
            help="Treat direct estimates as means, not proportions, even if all are from 0 to 1.",
            rich_help_panel=AREA_LEVEL_PANEL,
        ),
    ] = False,
    source: Annotated[
        OptionalColumnName,
        build_column_option("Source survey of each row, when combining two surveys.", AREA_LEVEL_PANEL),
    ] = None,
    large: Annotated[
        str | None,
        typer.Option(
            help="Value of --source that identifies the large, possibly biased survey.",
            rich_help_panel=AREA_LEVEL_PANEL,
        ),
    ] = None,
    period: Annotated[OptionalColumnName, build_column_option("Time period of each row.", AREA_LEVEL_PANEL)] = None,
    telephone_share: Annotated[
        OptionalColumnName,
        build_column_option("Proportion of each area's households with a telephone.", AREA_LEVEL_PANEL),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the estimates to this .csv or .xlsx file.", rich_help_panel=OUTPUT_PANEL)
    ] = None,
    svg: Annotated[
        Path | None,
        typer.Option(help="Write a map to this SVG file. Requires --geojson.", rich_help_panel=OUTPUT_PANEL),
    ] = None,
    geojson: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="GeoJSON file of area boundaries.", rich_help_panel=OUTPUT_PANEL
        ),
    ] = None,
    geojson_key: Annotated[
        str | None,
        typer.Option(
            help="GeoJSON property that identifies the area. Defaults to the best match.", rich_help_panel=OUTPUT_PANEL
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Random seed.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Estimate each area's value, also where it has few interviews or none. COLS is a list, with * as a wildcard."""
    from fieldcast.app.areas import report_tables
    from fieldcast.app.areas.estimation_request import EstimationInputs
    from fieldcast.app.areas.options import AreaOptions
    from fieldcast.app.core.report_tables import to_csv, to_xlsx
    from fieldcast.app.datasets.reader import read_table_file
    from fieldcast.models.areas.labels import format_label_list

    options = parse_options(AreaOptions, typer_context)
    if out and out.suffix.lower() not in (".csv", ".xlsx"):
        raise InvalidInputError(
            f"Cannot write the table to {out.name}. Use the suffix .csv or .xlsx.", reason="unsupported-output-format"
        )
    if bool(svg) != bool(geojson):
        raise InvalidInputError(
            f"{'--geojson' if svg else '--svg'} is missing. A map requires --geojson for the boundaries and --svg for "
            "the output file.",
            reason="incomplete-map-options",
        )
    validate_output_paths([out, svg], [file, population, geojson])
    survey = read_table_file(file, [area, outcome, estimate], sheet)
    population_table = read_table_file(population, [population_area or area, count]) if population else None
    with show_progress_bar() as progress:
        report = EstimationInputs(survey, population_table, options).run_estimation(progress)
    table = report_tables.build_areas_table(report)
    if svg and geojson:
        from fieldcast.app.areas import maps

        with geojson.open("rb") as boundaries:
            geometry = maps.read_map_geometry(geojson.name, boundaries, report, geojson_key)
        choropleth = maps.build_choropleth(geometry, report, report_tables.select_period_areas(report))
        write_output_file(svg, maps.render_map_svg(choropleth).encode())
        for problem, names in (("no shape", geometry.missing), ("several shapes", geometry.repeated)):
            if names:
                print_status(f"Note: the map has {problem} for {format_label_list(names)}.")
    if out:
        write_output_file(out, to_xlsx(table) if out.suffix.lower() == ".xlsx" else to_csv(table))
    if as_json:
        print_json(report)
    else:
        print_report_table(table)
        print_report_table(report_tables.build_methods_table(report))
    print_status(*(f"Note: {text}" for text in report.notes))
