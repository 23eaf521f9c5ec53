"""The `recommend` command."""

from typing import Annotated

import typer

from fieldcast.app.core.terminal import (
    AsOfWeekOption,
    JsonOption,
    SeedOption,
    SurveyArgument,
    WaveOption,
    print_json,
    print_report_table,
    print_status,
)

commands = typer.Typer()


@commands.command("recommend")
def run_recommend_command(
    survey: SurveyArgument,
    wave: WaveOption = None,
    as_of_week: AsOfWeekOption = None,
    budget: Annotated[
        float | None, typer.Option(help="Total budget of the wave. Defaults to the stored budget.")
    ] = None,
    seed: SeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say when to switch to phase two, and on how many cases."""
    from fieldcast.app.core.errors import validate_model
    from fieldcast.app.pipeline.cli_analysis import open_analysis
    from fieldcast.models.plans.scenario import Scenario

    scenario = validate_model(Scenario, {"budget": budget})
    with open_analysis(survey, wave, as_of_week, seed) as analysis:
        recommendation = analysis.compute_recommendation(scenario)
    if as_json:
        print_json(recommendation)
        return

    from fieldcast.app.plans.report_tables import build_plan_tables

    print(f"Wave {recommendation.wave} as of week {recommendation.as_of_week}.")
    print(f"{recommendation.headline}.\n{recommendation.reason}")
    if recommendation.plans:
        print_report_table(build_plan_tables(recommendation)[0], recommendation.currency)
    print_status(*(f"Note: {note}" for note in recommendation.notes))
