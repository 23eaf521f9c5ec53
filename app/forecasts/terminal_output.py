"""Prints forecasts, backtests and tuning results to the terminal."""

from dataclasses import replace

from fieldcast.app.core.report_tables import ReportColumn
from fieldcast.app.core.terminal import print_report_table, print_status
from fieldcast.app.forecasts.accuracy import build_score_tables, build_tuning_table
from fieldcast.app.forecasts.report_tables import build_hours_forecast_table, format_forecast_headline
from fieldcast.models.hours.backtest_results import Backtest
from fieldcast.models.hours.results import Tuning
from fieldcast.models.plans.cost_forecast import Forecast


def print_forecast(forecast: Forecast) -> None:
    print(f"Wave {forecast.wave} as of week {forecast.as_of_week}, by the {forecast.model} model.")
    print(format_forecast_headline(forecast) + ".")
    if forecast.weeks:
        table = build_hours_forecast_table(forecast)
        total_columns = [column for column in table.columns if not column.key.startswith("week_")]
        total_row = {"interviewer_id": "All", "hours": forecast.total.hours, "cost": forecast.total.interviewer_cost}
        print_report_table(replace(table, columns=total_columns, rows=[*table.rows, total_row]), forecast.currency)
        if forecast.total.cost and forecast.total.mailings_and_incentives:
            cost_text = ReportColumn("cost", "Cost", "money", has_interval=True).format_with_interval(
                forecast.total.cost, forecast.currency
            )
            print(f"With mailings and incentives: {cost_text}.")
        print("In brackets: 95% credible intervals.")
    print_status(*(f"Note: {note}" for note in forecast.notes))


def print_backtest(backtest: Backtest) -> None:
    for table in build_score_tables(backtest):
        if table.rows:
            print(table.title)
            print_report_table(table)
    print_status(*(f"Note: {note}" for note in backtest.notes))


def print_tuning(tuning: Tuning) -> None:
    print(f"Chosen by mean rank over waves {', '.join(tuning.waves)}.")
    print_report_table(build_tuning_table(tuning, include_all_trials=False))
