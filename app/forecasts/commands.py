"""The `forecast`, `backtest` and `tune` commands."""

from typing import Annotated, Literal

import typer

from fieldcast.app.core.terminal import (
    AsOfWeekOption,
    JsonOption,
    SeedOption,
    SurveyArgument,
    WaveOption,
    print_json,
    print_status,
    show_progress_bar,
)

commands = typer.Typer()

# Duplicates `ModelName`, whose import would slow every command's startup; a test asserts that they are equal.
ModelOption = Literal["ensemble", "multilevel", "bart", "ri-bart", "pymc-bart"]


@commands.command("forecast")
def run_forecast_command(
    survey: SurveyArgument,
    wave: WaveOption = None,
    as_of_week: AsOfWeekOption = None,
    model: Annotated[
        ModelOption | None, typer.Option(help="Hours model. Defaults to the survey's `forecast.model`.")
    ] = None,
    seed: SeedOption = None,
    remaining: Annotated[
        bool, typer.Option("--remaining", help="Forecast all remaining weeks of both phases.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Forecast each interviewer's hours and cost in the phase-two weeks still ahead."""
    from fieldcast.app.forecasts.terminal_output import print_forecast
    from fieldcast.app.pipeline.cli_analysis import open_analysis

    with open_analysis(survey, wave, as_of_week, seed, model) as analysis:
        result = analysis.remaining_forecast if remaining else analysis.forecast
    (print_json if as_json else print_forecast)(result)


@commands.command("backtest")
def run_backtest_command(
    survey: SurveyArgument,
    waves: Annotated[int, typer.Option(min=1, help="Number of most recent closed waves to score.")] = 6,
    model: Annotated[list[ModelOption] | None, typer.Option(help="Hours model to score. Repeatable.")] = None,
    seed: SeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the models on the survey's own history, beside the paper's set-up and "same as last week"."""
    from fieldcast.app.forecasts.terminal_output import print_backtest
    from fieldcast.app.pipeline.cli_analysis import load_inputs_by_name
    from fieldcast.app.pipeline.evaluation import backtest_survey

    with show_progress_bar() as progress:
        result = backtest_survey(load_inputs_by_name(survey), progress, waves, model, seed)
    (print_json if as_json else print_backtest)(result)


@commands.command("tune")
def run_tune_command(survey: SurveyArgument, as_json: JsonOption = False) -> None:
    """Choose the BART models' priors on earlier waves, and keep them for the survey."""
    from fieldcast.app.forecasts.terminal_output import print_tuning
    from fieldcast.app.pipeline.cli_analysis import load_inputs_by_name
    from fieldcast.app.pipeline.evaluation import tune_survey

    with show_progress_bar() as progress:
        result = tune_survey(load_inputs_by_name(survey), progress)
    (print_json if as_json else print_tuning)(result)
    print_status("These priors are now used for the survey's bart and ri-bart forecasts.")
